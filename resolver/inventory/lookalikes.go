package inventory

import "regexp"

// A lookalike is a kind of file that people give by mistake. Many of these start each line
// with an IP, and so would otherwise be read as a hosts file with hosts such as "mlx5_0".
type lookalike struct {
	// line matches one line of such a file.
	line *regexp.Regexp
	// refusal says what the file is, and what to give instead.
	refusal string
}

// anyIP matches the start of a line that begins with an IP.
const anyIP = `^(?:[0-9.]+|[0-9a-fA-F]*:[0-9a-fA-F:.]+)\s+`

const (
	giveNeigh = "save the output of `ip neigh` instead"
	giveDump  = "save the output of plain `ibnetdiscover` instead"
	giveHosts = "give a hosts file instead"
)

var lookalikes = [...]lookalike{
	{
		regexp.MustCompile(`(?i)^(IP\s+address\s+HW\s+type\s+Flags|[0-9.]+\s+0x[0-9a-f]+\s+0x[0-9a-f]+\s+[0-9a-f]{2}:)`),
		"this is /proc/net/arp, which cuts InfiniBand addresses short: " + giveNeigh,
	},
	{
		regexp.MustCompile(`(?i)^(Address\s+HWtype\s+HWaddress|\S+\s+\([0-9.]+\)\s+at\s` +
			`|\S+\s+(ether|infiniband)\s+[0-9a-f]{2}:|\S+\s+\(incomplete\))`),
		"this is the output of arp, which cuts InfiniBand addresses short: " + giveNeigh,
	},
	{
		regexp.MustCompile(`(?i)^\S+\s+(via\s+\S+\s+dev\s|dev\s+\S+\s+(proto|scope|src|metric)\s)`),
		"this is the output of ip route: " + giveNeigh,
	},
	{
		regexp.MustCompile(`(?i)^\S+\s+[a-z][\w-]*\s+\d{1,3}\s+(default|(0x)?[0-9a-f]{1,4})\s*(#|$)`),
		"this is ibacm_addr.cfg, which lists one host's own addresses: give ibacm_hosts.data instead",
	},
	{
		regexp.MustCompile(`(?i)^(Ca|Switch|Router)\s+:\s+0x[0-9a-f]+\s+ports\s`),
		"this list of nodes has no port GUIDs: " + giveDump,
	},
	{
		regexp.MustCompile(`\d\[[\s\d]*\]\s*==\(`),
		"this is the output of iblinkinfo: " + giveDump,
	},
	{
		regexp.MustCompile(`(?i)^0x[0-9a-f]{16}\s+0x[0-9a-f]{4}\s+0x[0-9a-f]{4}$`),
		"this is OpenSM's guid2lid, which has no names: " + giveDump,
	},
	{
		regexp.MustCompile(`(?i)^\S+\s+(max[-_])?slots\s*=|` + anyIP + `\d{1,5}(\s|$)`),
		"this is a job's host file, which has no name for an IP: give it to `ibarpctl warm --file` instead",
	},
	{
		regexp.MustCompile(`^\S+\s+(ssh|ecdsa|sk)-\S+\s+AAAA`),
		"this is ssh's known_hosts: " + giveHosts,
	},
	{
		regexp.MustCompile(anyIP + `(STREAM|DGRAM|RAW)(\s|$)`),
		"this is the output of getent ahosts: save the output of `getent hosts` instead",
	},
	{
		regexp.MustCompile(`^\S+\s+is\s+(alive|unreachable)\b`),
		"this is the output of fping: " + giveHosts,
	},
}
