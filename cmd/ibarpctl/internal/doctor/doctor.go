// Package doctor finds what commonly keeps ibarp from working on a host, and
// says how to fix it. [Gather] collects facts, and [Diagnose] judges them.
package doctor

import (
	"fmt"
	"slices"
)

// A Result is the outcome of a check.
type Result string

// Only Fail makes ibarpctl's exit status 1.
const (
	OK   Result = "ok"
	Warn Result = "warn"
	Fail Result = "fail"
	Skip Result = "skip"
)

// A Finding is the outcome of one check on one subject.
type Finding struct {
	Check   string `json:"check"`
	Subject string `json:"subject,omitempty"`
	Result  Result `json:"result"`
	Detail  string `json:"detail"`
	Fix     string `json:"fix,omitempty"`
}

// Diagnose runs every check. It starts with those that the others depend on, so the
// first failure in the list is the one to fix first.
func Diagnose(f *Facts) []Finding {
	findings := []Finding{f.server().named("server", "")}
	servesFilesOnly := f.Status != nil && f.Status.Engine == nil
	if !servesFilesOnly {
		findings = append(findings, f.fabric()...)
	}
	if f.Status != nil && f.Status.KernelPaths && f.IbacmRunning {
		finding := found(Warn, "ibacm seems to be running beside kernel_paths, and the kernel takes whichever answers first").
			fix("systemctl disable --now ibacm.socket ibacm.service")
		findings = append(findings, finding.named("ibacm", ""))
	}
	return append(findings, f.resolverChecks()...)
}

// fabric runs the checks that matter only to a server that uses InfiniBand.
func (f *Facts) fabric() []Finding {
	findings := []Finding{f.capabilities().named("capabilities", "")}
	findings = append(findings, f.unmatched()...)
	if len(f.Interfaces) == 0 {
		return append(findings, f.noInterface().named("interfaces", ""))
	}
	for _, check := range interfaceChecks {
		for _, i := range f.Interfaces {
			findings = append(findings, check.run(f, &i).named(check.name, i.Name))
		}
	}
	return slices.Concat(findings, f.kernel(), f.proxyARP(), f.kernelARP(), f.traps(), f.takeover())
}

// found starts a Finding. Its methods fix and named fill in the rest.
func found(result Result, format string, args ...any) Finding {
	return Finding{Result: result, Detail: fmt.Sprintf(format, args...)}
}

func (f Finding) fix(format string, args ...any) Finding {
	f.Fix = fmt.Sprintf(format, args...)
	return f
}

func (f Finding) named(check, subject string) Finding {
	f.Check = check
	f.Subject = subject
	return f
}
