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
	// lines is how many to make room for.
	lines int
	// aliases counts the further names of the hosts lines, for the same purpose.
	aliases int
	hosts   []hostLine
	ports   []portLine
	// barren says why a command's output describes no fabric, if it does not.
	barren error
}

// A hostLine gives an IP its names.
type hostLine struct {
	number int
	ip     netip.Addr
	names  string // with a space between them, the host's own first
}

// A portLine describes an endpoint, and may give it a name or an IP.
type portLine struct {
	name   string
	ip     netip.Addr
	gid    hw.GID
	number int32
	qpn    hw.QPN
	rate   hw.Rate
	pkey   hw.PKey
	lid    hw.LID
	// device tells apart the local interfaces on which ip neigh has seen it.
	device uint32
	// discovered is set for a line of ibnetdiscover, which knows no subnet
	// prefix, and whose names are the machines' own.
	discovered bool
	// observed is set for a line of ip neigh, which says where an IP was, and not whose it is.
	observed bool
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
	form, err := detect(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return parse(path, text, form, rep)
}

func parse(path, text string, form format, rep *report) (*file, error) {
	const mostAtOnce = 1 << 20 // since every line may be blank
	f := &file{path: path, lines: min(strings.Count(text, "\n")+1, mostAtOnce)}
	p := form(f)
	err := eachLine(text, func(number int, line string) bool {
		if isComment(line) {
			return true
		}
		if err := p.parseLine(number, line); err != nil {
			rep.skipped.add(path, number, err)
		}
		return true
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	switch p := p.(type) {
	case *dumpParser:
		rep.unnamed += p.namePorts()
		if p.lines > 0 && !p.linked {
			f.barren = errors.New("no port with a link, as when the cable of the host that ran ibnetdiscover is out")
		}
	case *neighParser:
		if len(f.ports) == 0 {
			f.barren = errors.New("no InfiniBand neighbour, as when the link of the host that ran ip neigh is down")
		}
	}
	if f.barren != nil {
		rep.barren.add(path, 0, f.barren)
	}
	return f, nil
}

// eachLine gives each line that is not blank, trimmed, until visit returns false.
func eachLine(text string, visit func(number int, line string) bool) error {
	number := 0
	for upToLF := range strings.Lines(text) {
		for line := range strings.SplitSeq(strings.TrimSuffix(strings.TrimSuffix(upToLF, "\n"), "\r"), "\r") { // a lone CR ends a line too
			if number++; len(line) > maxLineLen {
				return fmt.Errorf("line %d is %w", number, errLongLine)
			}
			if strings.Contains(line, "\x1b") {
				line = colours.ReplaceAllString(line, "")
			}
			// Files that were joined with cat have byte-order marks within.
			if line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")); line != "" && !visit(number, line) {
				return nil
			}
		}
	}
	return nil
}

func isComment(line string) bool { return line[0] == '#' }

// fields splits a line up to its comment, reusing buf.
func fields(buf []string, line string) []string { return firstFields(buf, line, len(line)) }

func firstFields(buf []string, line string, most int) []string {
	line, _, _ = strings.Cut(line, "#")
	buf = buf[:0]
	for field := range strings.FieldsSeq(line) {
		if buf = append(buf, field); len(buf) == most {
			break
		}
	}
	return buf
}

// parseIP reads an IP in the form in which the fabric would give it.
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
	return ip.IsGlobalUnicast() && !reservedIPv6.Contains(ip) || ip.Is4() && ip.IsLinkLocalUnicast()
}
