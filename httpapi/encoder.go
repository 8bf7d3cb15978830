package httpapi

import (
	"encoding/json"
	"strconv"
	"sync"
	"time"

	"github.com/leasesvc/leasesvc/internal/server/keys"
)

// encoder appends JSON. Replies are small and very many: with encoding/json, batches
// of refusals ran a sixth slower.
type encoder struct {
	buf []byte
	// hidesCheckpoints is set for a read key.
	hidesCheckpoints bool
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

func (x *exchange) newEncoder() *encoder {
	e := encoders.Get().(*encoder)
	e.hidesCheckpoints = x.key == nil || !x.key.Can(keys.Campaign)
	return e
}

var (
	plainJSON   = []string{"application/json"}
	problemJSON = []string{"application/problem+json"}
)

// reply sends what was encoded, unless there is no room for it, and takes the encoder back.
func (x *exchange) reply(status int, contentType []string, e *encoder) error {
	defer e.recycle()
	e.buf = append(e.buf, '\n')
	if !x.spilled {
		if err := x.reserveReply(len(e.buf)); err != nil {
			return err
		}
		h := x.w.Header()
		h["Content-Type"] = contentType
		if len(e.buf) > 2000 { // net/http counts shorter ones itself
			h["Content-Length"] = []string{strconv.Itoa(len(e.buf))}
		}
		x.w.WriteHeader(status)
	}
	_, _ = x.w.Write(e.buf)
	return nil
}

func (e *encoder) recycle() {
	if e.buf = e.buf[:0]; cap(e.buf) <= 2*spillAt {
		encoders.Put(e)
	}
}

const spillAt = 64 << 10

// spill sends the start of a long 200 reply. Escapes can make a list
// many times larger than the leases that were counted for it.
func (x *exchange) spill(e *encoder) {
	if len(e.buf) < spillAt {
		return
	}
	x.spilled, x.w.Header()["Content-Type"] = true, plainJSON
	last := len(e.buf) - 1 // stays, for next to see
	_, _ = x.w.Write(e.buf[:last])
	e.buf = append(e.buf[:0], e.buf[last])
}

// next puts a comma before a value or member that needs one.
func (e *encoder) next() {
	if n := len(e.buf); n > 0 && e.buf[n-1] != '{' && e.buf[n-1] != '[' && e.buf[n-1] != ':' {
		e.buf = append(e.buf, ',')
	}
}

func (e *encoder) open(bracket byte) {
	e.next()
	e.buf = append(e.buf, bracket)
}

func (e *encoder) close(bracket byte) { e.buf = append(e.buf, bracket) }

func (e *encoder) key(name string) *encoder {
	e.next()
	e.buf = append(append(append(e.buf, '"'), name...), '"', ':')
	return e
}

func (e *encoder) int(name string, n int64) {
	e.key(name)
	e.buf = strconv.AppendInt(e.buf, n, 10)
}

func (e *encoder) bool(name string, b bool) {
	e.key(name)
	e.buf = strconv.AppendBool(e.buf, b)
}

// flag leaves false out.
func (e *encoder) flag(name string, set bool) {
	if set {
		e.bool(name, true)
	}
}

// marshal appends a value of one of this package's types, which cannot fail.
func (e *encoder) marshal(value any) {
	encoded, _ := json.Marshal(value)
	e.buf = append(e.buf, encoded...)
}

// text leaves an empty string out.
func (e *encoder) text(name, s string) {
	if s == "" {
		return
	}
	e.key(name)
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			e.marshal(s)
			return
		}
	}
	e.buf = append(append(append(e.buf, '"'), s...), '"')
}

// time leaves a zero time out, and rounds the others down to the millisecond.
func (e *encoder) time(name string, t time.Time) {
	if t.IsZero() {
		return
	}
	e.key(name)
	e.buf = append(e.buf, '"')
	e.buf = append(t.UTC().Truncate(time.Millisecond).AppendFormat(e.buf, time.RFC3339Nano), '"')
}
