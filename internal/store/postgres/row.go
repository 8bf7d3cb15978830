package postgres

import (
	"bytes"
	"encoding/hex"
	"strconv"
	"time"

	"github.com/leasesvc/leasesvc/lease/rules"
)

// row reads a result row's columns in order. NULL reads as the zero value.
type row struct {
	values  [][]byte
	scratch []byte
	err     error
}

func (r *row) next() []byte {
	v := r.values[0]
	r.values = r.values[1:]
	return v
}

func (r *row) skip(columns int) { r.values = r.values[columns:] }

func (r *row) note(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (r *row) text() string    { return string(r.next()) }
func (r *row) bool() bool      { return string(r.next()) == "t" }
func (r *row) int() int64      { return r.parseInt(r.next()) }
func (r *row) time() time.Time { return rules.FromMicros(r.int()) }

func (r *row) parseInt(v []byte) int64 {
	if v == nil {
		return 0
	}
	n, err := strconv.ParseInt(string(v), 10, 64)
	r.note(err)
	return n
}

// bytes reads a column that comes from encode(…, 'hex'), which does not
// depend on the bytea_output setting. It is valid until the next call.
func (r *row) bytes() []byte {
	var err error
	r.scratch, err = hex.AppendDecode(r.scratch[:0], r.next())
	r.note(err)
	return r.scratch
}

// ints reads an array of integers that are not negative.
func (r *row) ints() (out []int64) {
	for v := range bytes.FieldsFuncSeq(r.next(), func(c rune) bool { return c < '0' || c > '9' }) {
		out = append(out, r.parseInt(v))
	}
	return out
}
