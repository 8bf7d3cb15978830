package rules

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"
)

// The part of a row that nobody queries is stored as one run of varints and
// length-prefixed strings: a fraction of JSON's size, and every write pays for
// the row's size. The order of the fields is format 1, and can never change.
// Newer fields follow it, in the extension.

var errDamaged = errors.New("stored lease state is damaged")

// outcomeCodes gives each outcome its stored number.
var outcomeCodes = []Outcome{"", Released, Failed, Expired, Revoked, Preempted, Unstarted}

// AppendState appends the fields that have no column of their own.
func (r *Record) AppendState(b []byte) []byte {
	c := codec{buf: b}
	c.record(r)
	return appendExtension(c.buf, r.extension())
}

// ReadState is the inverse of AppendState. Set the columns first. After an
// error the record keeps only those, and its Trouble is that it is unreadable.
func (r *Record) ReadState(b []byte) error {
	c := codec{buf: b, reading: true}
	c.record(r)
	err := c.err
	if err == nil {
		err = r.readExtension(c.buf)
	}
	if err != nil {
		*r = Record{
			Name: r.Name, Version: r.Version, Epoch: r.Epoch, Hidden: r.Hidden, Holder: r.Holder,
			AcquiredAt: r.AcquiredAt, ExpiresAt: r.ExpiresAt, WrittenAt: r.WrittenAt, unreadable: err,
		}
	}
	return err
}

// AppendState appends the term as a history row stores it.
func (e *Ended) AppendState(b []byte) []byte {
	c := codec{buf: b}
	c.ended(e)
	return appendExtension(c.buf, appendTerm(nil, e.Epoch, e.revocations, e.Triggered))
}

// ReadState is the inverse of AppendState.
func (e *Ended) ReadState(b []byte) error {
	c := codec{buf: b, reading: true}
	if c.ended(e); c.err != nil {
		return c.err
	}
	return (&Record{Previous: e}).readExtension(c.buf)
}

// codec walks the fields in either direction, so that the two cannot disagree.
// While writing it must not assign: the record may be shared.
type codec struct {
	buf     []byte
	reading bool
	err     error
}

func (c *codec) record(r *Record) {
	if c.present(r.Term != Term{}) {
		c.term(&r.Term)
	}
	if c.present(r.Previous != nil) {
		if c.reading {
			r.Previous = new(Ended)
		}
		c.ended(r.Previous)
	}
	c.time(&r.AvailableAt)
	c.time(&r.LastSuccessAt)
	c.text(&r.Schedule)
	c.text(&r.Timezone)
	number(c, &r.ended)
	c.time(&r.dueAt)
	c.time(&r.lastTick.at)
	number(c, &r.lastTick.started)
	number(c, &r.lastTick.allowed)
	c.flag(&r.lastTick.closed)

	n := len(r.spent)
	if number(c, &n); c.reading {
		r.spent = make([]spentSecret, c.within(n, len(c.buf)))
	}
	newer := r.Epoch
	for i := range r.spent {
		s := &r.spent[i]
		c.fixed(s.half[:])
		gap := newer - s.epoch
		if number(c, &gap); c.reading {
			s.epoch = newer - gap
		}
		newer = s.epoch
		c.outcome(&s.outcome)
		c.flag(&s.released)
	}
}

func (c *codec) term(t *Term) {
	c.fixed(t.proof[:])
	number(c, &t.TTL)
	c.text(&t.Value)
	number(c, &t.Priority)
	c.text(&t.Key)
	c.time(&t.Tick)
	number(c, &t.Attempt)
	c.outcome(&t.Revocation)
	c.text(&t.RevokeReason)
	c.text(&t.RevokedBy)
	c.flag(&t.preemptible)
	number(c, &t.minHold)
	number(c, &t.lockDelay)
}

func (c *codec) ended(e *Ended) {
	number(c, &e.Epoch)
	c.text(&e.Holder)
	c.time(&e.AcquiredAt)
	c.time(&e.EndedAt)
	c.outcome(&e.Outcome)
	number(c, &e.ExitCode)
	c.text(&e.Note)
	c.text(&e.Reason)
	c.time(&e.Tick)
	number(c, &e.Attempt)
	c.text(&e.Key)
	c.text(&e.RevokedBy)
}

func number[T ~int | ~int64](c *codec, v *T) {
	if !c.reading {
		c.buf = binary.AppendVarint(c.buf, int64(*v))
		return
	}
	x, size := binary.Varint(c.buf)
	if size <= 0 {
		c.err = errDamaged
		return
	}
	*v, c.buf = T(x), c.buf[size:]
}

// within returns n, or notes the damage and returns 0 if it is out of range.
func (c *codec) within(n, most int) int {
	if n < 0 || n > most {
		c.err = errDamaged
		return 0
	}
	return n
}

func (c *codec) take(n int) []byte {
	n = c.within(n, len(c.buf))
	b := c.buf[:n]
	c.buf = c.buf[n:]
	return b
}

func (c *codec) fixed(b []byte) {
	if c.reading {
		copy(b, c.take(len(b)))
	} else {
		c.buf = append(c.buf, b...)
	}
}

func (c *codec) text(s *string) {
	n := len(*s)
	if number(c, &n); c.reading {
		*s = string(c.take(n))
	} else {
		c.buf = append(c.buf, *s...)
	}
}

func (c *codec) present(is bool) bool {
	c.flag(&is)
	return is
}

func (c *codec) flag(b *bool) {
	n := 0
	if *b {
		n = 1
	}
	if number(c, &n); c.reading {
		*b = n != 0
	}
}

func (c *codec) time(t *time.Time) {
	n := Micros(*t)
	if number(c, &n); c.reading {
		*t = FromMicros(n)
	}
}

func (c *codec) outcome(o *Outcome) {
	n := slices.Index(outcomeCodes, *o)
	if number(c, &n); c.reading {
		*o = outcomeCodes[c.within(n, len(outcomeCodes)-1)]
	}
}
