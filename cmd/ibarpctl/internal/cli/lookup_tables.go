package cli

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/ibarp/coredns-ibarp/hw"
	"github.com/ibarp/coredns-ibarp/resolver/control/api"
	"github.com/ibarp/coredns-ibarp/resolver/record"
)

// print prints a heading, and a table for each kind of record. It prints nothing if there are no records.
func (a answer) print(p *printer) {
	if len(a.Endpoints) == 0 && len(a.Services) == 0 && len(a.Cables) == 0 {
		return
	}
	p.paragraph()
	if len(a.Endpoints) == 0 {
		p.line("%s", a.Target)
	} else {
		name := cmp.Or(a.Name, a.Target)
		guid := cmp.Or(known(a.Endpoints[0].GUID), "unknown")
		p.line("%s  GUID %s", name, guid)
		p.paragraph()
		p.table(endpointTable(a.Endpoints))
	}
	if len(a.Services) > 0 {
		isPool := len(a.Endpoints) == 0
		p.paragraph()
		p.table(serviceTable(a.Services, isPool))
	}
	if len(a.Paths) > 0 {
		p.paragraph()
		p.table(pathTable(a.Paths))
	}
	if len(a.Cables) > 0 {
		p.paragraph()
		p.table(cableTable(a.Cables))
	}
}

// cableTable has the switch's name last, since that may hold spaces.
func cableTable(cables []cable) *table {
	t := newTable("CABLE-FROM TO-GUID PORT SWITCH")
	for _, c := range cables {
		t.add(c.GID, c.SwitchGUID, c.SwitchPort, c.Switch)
	}
	return t
}

// endpointTable also shows the devices if a port has no IP, since a reader could not otherwise tell which port it is.
func endpointTable(endpoints []record.Address) *table {
	needsDevice := func(e record.Address) bool { return len(e.IPs) == 0 && e.Device != "" }
	withDevices := slices.ContainsFunc(endpoints, needsDevice)
	headings := "ENDPOINT GID LID QPN PKEY IP VIA KIND"
	if withDevices {
		headings += " DEVICE GBPS"
	}
	t := newTable(headings)
	for _, e := range endpoints {
		row := []any{e.Pref, known(e.GID), known(e.LID), known(e.QPN), known(e.PKey), commas(e.IPs), e.Via, e.Kind}
		if withDevices {
			port := hw.PortID{Device: e.Device, Number: e.Port}
			row = append(row, known(port), known(e.Rate))
		}
		t.add(row...)
	}
	return t
}

func serviceTable(services []record.Service, withNodes bool) *table {
	headings := "SERVICE GID LID PKEY PORT QPN QKEY IP VIA"
	if withNodes {
		headings += " NODE"
	}
	t := newTable(headings)
	for _, s := range services {
		qkey := ""
		if s.QPN != 0 {
			qkey = s.QKey.String() // A queue pair can have the Q_Key 0.
		}
		row := []any{s.Pref, s.GID, known(s.LID), known(s.PKey), known(s.Port), known(s.QPN), qkey, commas(s.IPs), s.Via}
		if withNodes {
			row = append(row, s.Node)
		}
		t.add(row...)
	}
	return t
}

func pathTable(paths []api.Path) *table {
	t := newTable("PATH " + pathHeadings)
	for rank, path := range paths {
		t.add(pathRow(strconv.Itoa(rank), path)...)
	}
	return t
}

const pathHeadings = "DGID DLID FROM SLID PKEY SL MTU GBPS LIFE STATE"

// pathRow returns a label, and then the cells for pathHeadings.
func pathRow(label string, p api.Path) []any {
	from := hw.PortID{Device: p.Device, Number: p.Port}
	return []any{label, p.DGID, p.DLID, from, p.SLID, p.PKey, p.SL, known(p.MTU), known(p.Rate), p.Lifetime, pathState(p)}
}

func pathState(p api.Path) string {
	switch {
	case p.Stale:
		return "stale"
	case p.Derived:
		return "derived"
	}
	return "fresh"
}
