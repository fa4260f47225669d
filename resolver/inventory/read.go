package inventory

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ibarp/coredns-ibarp/hw"
)

const (
	maxFileSize = 256 << 20
	maxLineLen  = 64 << 10
)

var (
	errTooLarge = errors.New("larger than the limit of 256 MiB")
	errLongLine = errors.New("longer than the limit of 64 KiB")
)

// colours matches what ip -c and grep --color write, even into a file.
var colours = regexp.MustCompile(`\x1b\[[0-9;]*[mK]`)

// A file is what one file says, before it is joined with the others.
type file struct {
	path string
	// aliases counts the aliases on the hosts lines, so that the index can make room for them.
	aliases int
	hosts   []hostLine
	ports   []portLine
	wiring  wiring
	// unnamedPorts counts the ports of a dump whose description names no host.
	unnamedPorts int
	// isCommandOutput is set for the output of ibnetdiscover or ip neigh.
	isCommandOutput bool
	// hasOnlyComments is set if every line is a comment or blank.
	hasOnlyComments bool
	// noFabric is set if the file is a command's output that describes no fabric. It gives the likely cause.
	noFabric error
}

// A hostLine gives an IP its names.
type hostLine struct {
	number int
	ip     netip.Addr
	// names has the canonical name and then the aliases, with a space between them.
	names string
}

// A portLine describes an endpoint, and may give it a name or an IP.
type portLine struct {
	name string
	ip   netip.Addr
	gid  hw.GID
	// number is the line's number in its file.
	number int32
	qpn    hw.QPN
	rate   hw.Rate
	pkey   hw.PKey
	lid    hw.LID
	// device tells apart the local interfaces on which ip neigh has seen the endpoint.
	device uint32
	// fromDump is set for a line of ibnetdiscover. Such a line has no subnet prefix, and its name is the machine's own.
	fromDump bool
	// fromNeigh is set for a line of ip neigh. Such a line says where an IP was seen, and not whose it is.
	fromNeigh bool
}

func readFile(path string, rep *report) (*file, error) {
	// Without O_NONBLOCK, opening a pipe would wait for a writer.
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()

	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s: not a regular file", path)
	case info.Size() > maxFileSize:
		return nil, fmt.Errorf("%s: %w", path, errTooLarge)
	}
	text, err := decode(f, int(info.Size()))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return read(path, text, rep)
}

// decode returns a file's text as UTF-8. The size is a hint.
func decode(r io.Reader, size int) (string, error) {
	// The limit holds here too, for a file that grows or does not know its size.
	raw := &io.LimitedReader{R: r, N: maxFileSize + 1}
	var text strings.Builder
	text.Grow(size)
	_, err := io.Copy(&text, transform.NewReader(raw, unicode.BOMOverride(transform.Nop)))
	if raw.N == 0 {
		return "", errTooLarge
	}
	return text.String(), err
}

// read finds the format of a text from its first lines, and then parses all of it.
func read(path, text string, rep *report) (*file, error) {
	text = strings.ReplaceAll(text, "\u00a0", " ") // Text from a web page has no-break spaces.
	form, err := detect(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return parse(path, text, form, rep)
}

// parse reads a text in a known format. It reports each line that it cannot read, and goes on.
func parse(path, text string, form format, rep *report) (*file, error) {
	f := &file{path: path, hasOnlyComments: true}
	p := form(f, text)
	err := eachLine(text, func(number int, line string) bool {
		if isComment(line) {
			return true
		}
		f.hasOnlyComments = false
		if err := p.parseLine(number, line); err != nil {
			rep.skipped.add(path, number, err)
		}
		return true
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	p.finish()
	rep.unnamed += f.unnamedPorts
	if f.noFabric != nil {
		rep.noFabric.add(path, 0, f.noFabric)
	}
	return f, nil
}

// maxRoom limits the lines for which a parser makes room in advance, since every line may be blank.
const maxRoom = 1 << 20

func roomForLines(text string) int { return min(1+strings.Count(text, "\n"), maxRoom) }

// eachLine calls visit with each line that is not blank, until visit returns false.
// A line ends at LF, at CRLF, or at a lone CR.
func eachLine(text string, visit func(number int, line string) bool) error {
	number := 0
	for upToLF := range strings.Lines(text) {
		upToLF = strings.TrimSuffix(upToLF, "\n")
		upToLF = strings.TrimSuffix(upToLF, "\r")
		for line := range strings.SplitSeq(upToLF, "\r") {
			number++
			if len(line) > maxLineLen {
				return fmt.Errorf("line %d is %w", number, errLongLine)
			}
			line = cleanLine(line)
			if line != "" && !visit(number, line) {
				return nil
			}
		}
	}
	return nil
}

// cleanLine removes colours, a byte-order mark, and the spaces at both ends.
func cleanLine(line string) string {
	if strings.Contains(line, "\x1b") {
		line = colours.ReplaceAllString(line, "")
	}
	// Files that were joined with cat have a byte-order mark where each of them began.
	line = strings.TrimPrefix(line, "\ufeff")
	return strings.TrimSpace(line)
}

func isComment(line string) bool { return line[0] == '#' }

// fields splits a line at spaces and tabs, up to its comment. It reuses buf.
// It looks at bytes, because strings.FieldsSeq would take a tenth of a load's time.
func fields(buf []string, line string) []string {
	line, _, _ = strings.Cut(line, "#")
	buf = buf[:0]
	start := 0
	for i := range len(line) {
		if line[i] != ' ' && line[i] != '\t' {
			continue
		}
		if i > start {
			buf = append(buf, line[start:i])
		}
		start = i + 1
	}
	if start < len(line) {
		buf = append(buf, line[start:])
	}
	return buf
}

// parseIP returns an IP as the fabric would give it: with no zone, and not mapped into IPv6.
func parseIP(s string) (netip.Addr, error) {
	ip, err := netip.ParseAddr(s)
	if err != nil {
		return ip, fmt.Errorf("%q is not an IP address", s)
	}
	return ip.WithZone("").Unmap(), nil
}

// reservedIPv6 holds the "ip6-localnet" of Debian's hosts file.
var reservedIPv6 = netip.MustParsePrefix("fe00::/9")

// isPeerIP reports whether another host could be reached at ip.
func isPeerIP(ip netip.Addr) bool {
	if ip.IsLinkLocalUnicast() {
		return ip.Is4()
	}
	return ip.IsGlobalUnicast() && !reservedIPv6.Contains(ip)
}
