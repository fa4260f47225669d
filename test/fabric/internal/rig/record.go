package rig

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Absent is the value of a field that a record must not have.
const Absent = ""

// A Record is the fields of a TXT record. An expected Record need not list every field:
// those that it leaves out may have any value.
type Record map[string]string

func parseRecord(text string) Record {
	r := Record{}
	for field := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(field, "=")
		r[key] = value
	}
	return r
}

// With returns a copy with one field set.
func (r Record) With(key, value string) Record {
	r = maps.Clone(r)
	r[key] = value
	return r
}

func (r Record) String() string {
	var fields []string
	for _, key := range slices.Sorted(maps.Keys(r)) {
		fields = append(fields, key+"="+r[key])
	}
	return strings.Join(fields, " ")
}

// isMetBy reports whether got has every field that r expects.
func (r Record) isMetBy(got Record) bool {
	for key, value := range r {
		if got[key] != value {
			return false
		}
	}
	return true
}

// match checks that there is one record for each expectation, in any order, and no other.
func match(got, want []Record) error {
	unexpected := slices.Clone(got)
	for _, w := range want {
		if i := slices.IndexFunc(unexpected, w.isMetBy); i >= 0 {
			unexpected = slices.Delete(unexpected, i, i+1)
		}
	}
	if len(unexpected) > 0 || len(got) != len(want) {
		return fmt.Errorf("got%s\nwant%s", list(got), list(want))
	}
	return nil
}

func list(records []Record) string {
	if len(records) == 0 {
		return " no records"
	}
	var text strings.Builder
	for _, r := range records {
		fmt.Fprint(&text, "\n\t", r)
	}
	return text.String()
}
