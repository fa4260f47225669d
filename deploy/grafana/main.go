// Grafana writes ibarp's dashboards to the working folder. It is a module of its
// own, so that Grafana's library is no dependency of the product.
//
// usage: go run .
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
)

// Grafana's grid is 24 units wide.
const (
	numberWidth, numberHeight = 6, 4
	panelWidth, panelHeight   = 12, 8
)

var dataSource = common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}

func main() {
	for _, b := range boards {
		document, err := b.document()
		if err != nil {
			log.Fatal(err)
		}
		if err := os.WriteFile(b.file(), document, 0o644); err != nil { //nolint:gosec // A dashboard is no secret.
			log.Fatal(err)
		}
	}
}

func (b board) file() string { return b.name + ".json" }

func (b board) document() ([]byte, error) {
	//nolint:staticcheck // The newer schema would not load in the versions of Grafana that most sites run.
	builder := dashboard.NewDashboardBuilder(b.title).
		Uid("ibarp-"+b.name).
		Tags([]string{"ibarp"}).
		Time("now-24h", "now").
		Refresh("1m").
		Link(dashboard.NewDashboardLinkBuilder("ibarp").Type(dashboard.DashboardLinkTypeDashboards).Tags([]string{"ibarp"}).KeepTime(true)).
		WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus"))
	if b.isForOneHost {
		builder.WithVariable(dashboard.NewQueryVariableBuilder("instance").
			Label("Host").
			Datasource(dataSource).
			Query(dashboard.StringOrMap{String: new("label_values(coredns_ibarp_build_info, instance)")}).
			Refresh(dashboard.VariableRefreshOnTimeRangeChanged).
			Sort(dashboard.VariableSortAlphabeticalAsc))
	}
	for _, p := range b.panels {
		builder.WithPanel(p.builder())
	}
	built, err := builder.Build()
	if err != nil {
		return nil, err
	}
	document, err := json.MarshalIndent(built, "", "  ")
	return append(document, '\n'), err
}

func (p panel) builder() cog.Builder[dashboard.Panel] {
	query := prometheus.NewDataqueryBuilder().RefId("A").Expr(p.query)
	switch p.kind {
	case graph:
		return timeseries.NewPanelBuilder().Title(p.title).Datasource(dataSource).Unit(p.unit).Min(0).
			Span(panelWidth).Height(panelHeight).
			WithTarget(query.Range().LegendFormat(p.legend))
	case list:
		return table.NewPanelBuilder().Title(p.title).Datasource(dataSource).
			Span(panelWidth).Height(panelHeight).
			WithTarget(query.Instant().Format(prometheus.PromQueryFormatTable)).
			OverrideByName("Value", []dashboard.DynamicConfigValue{{Id: "displayName", Value: p.legend}, {Id: "unit", Value: p.unit}}).
			WithTransformation(withoutColumns("Time", "__name__", "job", "host"))
	default:
		return stat.NewPanelBuilder().Title(p.title).Datasource(dataSource).Unit(p.unit).
			Span(numberWidth).Height(numberHeight).
			WithTarget(query.Instant()).
			ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"})).
			Thresholds(p.colours())
	}
}

func (p panel) colours() *dashboard.ThresholdsConfigBuilder {
	steps := []dashboard.Threshold{{Color: "text"}}
	if p.kind == faultCount {
		steps = []dashboard.Threshold{{Color: "green"}, {Value: new(1.0), Color: "red"}}
	}
	return dashboard.NewThresholdsConfigBuilder().Mode(dashboard.ThresholdsModeAbsolute).Steps(steps)
}

func withoutColumns(names ...string) dashboard.DataTransformerConfig {
	excluded := map[string]bool{}
	for _, name := range names {
		excluded[name] = true
	}
	return dashboard.DataTransformerConfig{Id: "organize", Options: map[string]map[string]bool{"excludeByName": excluded}}
}
