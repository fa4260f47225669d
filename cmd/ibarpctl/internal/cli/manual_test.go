package cli

import "testing"

func TestTheManualHasTheCommandsAndTheirFlags(t *testing.T) {
	newTool(t, "none").expect("manual", exitOK,
		`\A\.TH IBARPCTL 1`,
		`^\.nf\n\\&Exit status:\n\\& 0 all is well$`,
		`^\.SS ibarpctl doctor$`,
		`^\.TP\n\.B \\-i, \\-\\-interface name$`,
		`^\\& ibarpctl warm \\\(aqnode\[001\\-512\]\\\(aq$`,
	)
}
