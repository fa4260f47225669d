package hw

// Identifiers are strings in JSON, in their usual notation. Many JSON readers
// would round a GUID that was written as a number.

// MarshalText implements encoding.TextMarshaler.
func (g GUID) MarshalText() ([]byte, error) { return g.AppendTo(nil), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (g *GUID) UnmarshalText(text []byte) error { return unmarshal(g, ParseGUID, text) }

// MarshalText implements encoding.TextMarshaler.
func (g GID) MarshalText() ([]byte, error) { return g.AppendTo(nil), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (g *GID) UnmarshalText(text []byte) error { return unmarshal(g, ParseGID, text) }

// MarshalText implements encoding.TextMarshaler.
func (q QPN) MarshalText() ([]byte, error) { return q.AppendTo(nil), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (q *QPN) UnmarshalText(text []byte) error { return unmarshal(q, ParseQPN, text) }

// MarshalText implements encoding.TextMarshaler.
func (k QKey) MarshalText() ([]byte, error) { return k.AppendTo(nil), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (k *QKey) UnmarshalText(text []byte) error { return unmarshal(k, ParseQKey, text) }

// MarshalText implements encoding.TextMarshaler.
func (p PKey) MarshalText() ([]byte, error) { return p.AppendTo(nil), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *PKey) UnmarshalText(text []byte) error { return unmarshal(p, ParsePKey, text) }

func unmarshal[T GUID | GID | QPN | QKey | PKey](into *T, parse func(string) (T, error), text []byte) error {
	value, err := parse(string(text))
	if err != nil {
		return err
	}
	*into = value
	return nil
}
