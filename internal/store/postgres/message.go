package postgres

import (
	"encoding/base64"
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/leasesvc/leasesvc/lease/rules"
)

// message is SQL with its arguments, which pgx escapes when it is sent.
type message struct {
	parts []part
}

type part struct {
	text     string
	argument bool
}

// newMessage overrides the database's default isolation, since SKIP LOCKED and
// the version check rely on seeing the latest commit.
func newMessage() *message {
	return (&message{parts: make([]part, 0, 16)}).sql("SET TRANSACTION ISOLATION LEVEL READ COMMITTED;")
}

// newWrite is for a write that does not go through one of the schema's functions.
func newWrite() *message {
	return newMessage().sql("DO $$ BEGIN PERFORM leasesvc.durably(); END $$;")
}

// constant admits only text that is written in the source.
type constant string

func (m *message) sql(text constant) *message {
	m.parts = append(m.parts, part{text: string(text)})
	return m
}

// args appends quoted values, separated by commas. Postgres infers their types.
func (m *message) args(values ...string) *message {
	for i, v := range values {
		if i > 0 {
			m.sql(",")
		}
		m.parts = append(m.parts, part{text: v, argument: true})
	}
	return m
}

// arrays is args for arrays, which it empties.
func (m *message) arrays(all ...*array) *message {
	values := make([]string, len(all))
	for i, a := range all {
		values[i] = a.take()
	}
	return m.args(values...)
}

// arraysOrNulls appends further arguments. A function takes a null in much
// faster than an empty array.
func (m *message) arraysOrNulls(all ...*array) *message {
	for _, a := range all {
		if len(a.buf) == 0 {
			m.sql(",NULL")
		} else {
			m.sql(",").args(a.take())
		}
	}
	return m
}

func (m *message) render(conn *pgconn.PgConn) (string, error) {
	size := 0
	for _, p := range m.parts {
		size += len(p.text) + 2
	}
	var b strings.Builder
	b.Grow(size)
	for _, p := range m.parts {
		if !p.argument {
			b.WriteString(p.text)
			continue
		}
		escaped, err := conn.EscapeString(p.text)
		if err != nil {
			return "", err
		}
		b.WriteByte('\'')
		b.WriteString(escaped)
		b.WriteByte('\'')
	}
	return b.String(), nil
}

func integer[T ~int | ~int64](n T) string { return strconv.FormatInt(int64(n), 10) }
func micros(d time.Duration) string       { return integer(d.Microseconds()) }
func bytea(b []byte) string               { return `\x` + hex.EncodeToString(b) }

// array builds the text of a Postgres array. Batches travel as arrays, which
// Postgres parses faster than JSON.
type array struct{ buf []byte }

func (a *array) open() []byte {
	if len(a.buf) == 0 {
		return append(a.buf, '{')
	}
	return append(a.buf, ',')
}

func (a *array) int(n int64)    { a.buf = strconv.AppendInt(a.open(), n, 10) }
func (a *array) bytes(b []byte) { a.buf = hex.AppendEncode(append(a.open(), `\\x`...), b) }

func (a *array) time(t time.Time) { a.int(rules.Micros(t)) }

func (a *array) bool(b bool) {
	if b {
		a.int(1)
	} else {
		a.int(0)
	}
}

// base64 is for a text array. That parses faster than one of bytea, whose text is longer.
func (a *array) base64(b []byte) {
	a.buf = append(base64.StdEncoding.AppendEncode(append(a.open(), '"'), b), '"')
}

var elementEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func (a *array) text(s string) {
	a.buf = append(append(append(a.open(), '"'), elementEscaper.Replace(s)...), '"')
}

func textArray(values []string) string {
	var a array
	for _, v := range values {
		a.text(v)
	}
	return a.take()
}

// take returns the array's text and empties it for reuse.
func (a *array) take() string {
	if len(a.buf) == 0 {
		return "{}"
	}
	text := string(append(a.buf, '}'))
	a.buf = a.buf[:0]
	return text
}
