package nss

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"regexp"
	"strings"
	"unicode"

	"github.com/ibarp/coredns-ibarp/ibarp/query"
	"github.com/ibarp/coredns-ibarp/internal/dnsask"
)

const (
	// ConfigPath is the module's optional file of settings.
	ConfigPath = "/etc/ibarp/nss.conf"
	// SocketPath is where the module asks, unless that file names a port.
	SocketPath = dnsask.DefaultSocket

	byteOrderMark = "\ufeff"
	maxZones      = 4
	maxNameLen    = 253
)

// A Config holds the module's settings.
//
// This file mirrors nss/config.c, down to its messages. TestConfigIsReadAsTheModuleReadsIt compares the two.
type Config struct {
	Zones []string
	// Port is the server's address, if the file names one.
	Port      netip.AddrPort
	BareNames bool
	Reverse   bool
}

// Server returns the address that the module asks: the socket's path, or an IP with its port.
func (c Config) Server() string {
	if c.Port.IsValid() {
		return c.Port.String()
	}
	return SocketPath
}

// ReadConfig reads the settings of the host whose root is given. If it fails, the module is off.
func ReadConfig(root fs.FS) (Config, error) {
	content, err := fs.ReadFile(root, relative(ConfigPath))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Config{}, fmt.Errorf("cannot read %s: %w", ConfigPath, causeOf(err))
	}
	config, err := parseConfig(string(content))
	if err != nil {
		return Config{}, fmt.Errorf("%s, %w", ConfigPath, err)
	}
	return config, nil
}

// relative turns an absolute path into the form that an fs.FS takes.
func relative(path string) string { return strings.TrimPrefix(path, "/") }

// causeOf drops the operation and the path from an error of package fs.
func causeOf(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

func parseConfig(content string) (Config, error) {
	config := Config{Zones: []string{query.DefaultZone}}
	seen := map[string]bool{}
	for i, line := range strings.Split(content, "\n") {
		if err := config.parseLine(line, seen); err != nil {
			return Config{}, fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	return config, nil
}

// parseLine applies one line. seen records which settings the earlier lines had.
func (c *Config) parseLine(line string, seen map[string]bool) error {
	words, err := wordsOf(line)
	if err != nil || len(words) == 0 {
		return err
	}
	name := strings.ToLower(words[0])
	args := words[1:]
	if seen[name] {
		return errors.New("an earlier line has the same setting")
	}
	seen[name] = true

	switch name {
	case "zone":
		c.Zones, err = parseZones(args)
	case "server":
		c.Port, err = parsePort(args)
	case "bare_names":
		c.BareNames, err = parseYesOrNo(name, args)
	case "reverse":
		c.Reverse, err = parseYesOrNo(name, args)
	default:
		err = errors.New("a line starts with zone, server, bare_names or reverse, and then a space")
	}
	return err
}

var (
	errNUL            = errors.New("it has a NUL byte, as UTF-16 does: save the file as UTF-8")
	errCarriageReturn = errors.New("it has a carriage return with no line feed: save the file with Unix line endings")
	errNotASCII       = errors.New("it has a character that is not ASCII, such as a no-break space")
)

// checkLineEnding finds the signs of a file whose lines do not end as Linux expects.
func checkLineEnding(line string) error {
	if strings.Contains(line, "\x00") {
		return errNUL
	}
	_, afterReturn, _ := strings.Cut(line, "\r")
	if strings.Trim(afterReturn, "\r\n \t") != "" {
		return errCarriageReturn
	}
	return nil
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII })
}

// wordsOf returns the words of a line, without its comment.
func wordsOf(line string) ([]string, error) {
	if err := checkLineEnding(line); err != nil {
		return nil, err
	}
	line, _, _ = strings.Cut(line, "\r")
	line, _, _ = strings.Cut(line, "#")
	line = strings.TrimPrefix(line, byteOrderMark)
	if !isASCII(line) {
		return nil, errNotASCII
	}
	return strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' }), nil
}

var domainName = regexp.MustCompile(`^[-\w]{1,63}(\.[-\w]{1,63})*$`)

func parseZones(args []string) ([]string, error) {
	usage := errors.New("zone takes one to four domain names, as in: zone ib.internal")
	if len(args) == 0 || len(args) > maxZones {
		return nil, usage
	}
	var zones []string
	for _, arg := range args {
		zone := strings.TrimSuffix(arg, ".")
		if len(zone) > maxNameLen || !domainName.MatchString(zone) {
			return nil, usage
		}
		zones = append(zones, strings.ToLower(zone))
	}
	return zones, nil
}

func parsePort(args []string) (netip.AddrPort, error) {
	usage := errors.New("server takes one IP address with its port, such as 127.0.0.1:53 or [::1]:53")
	if len(args) != 1 {
		return netip.AddrPort{}, usage
	}
	address, err := netip.ParseAddrPort(args[0])
	if err != nil || address.Port() == 0 || address.Addr().Zone() != "" {
		return netip.AddrPort{}, usage
	}
	return address, nil
}

func parseYesOrNo(setting string, args []string) (bool, error) {
	switch strings.ToLower(strings.Join(args, " ")) {
	case "yes":
		return true, nil
	case "no":
		return false, nil
	}
	return false, fmt.Errorf("%s takes yes or no", setting)
}
