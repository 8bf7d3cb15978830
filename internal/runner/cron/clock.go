package cron

import (
	"sync"
	"time"
)

// jumpLimit is how far the host's clock may part from the monotonic one between
// two readings. More means that it was set, or that the host was suspended.
const jumpLimit = time.Second

// A clock tells the database's time: the host's, plus the difference as last seen.
type clock struct {
	host func() time.Time

	mu     sync.Mutex
	offset time.Duration
	// checked is false at the start and after a jump, until a server has answered.
	checked bool
	last    reading
}

// A reading is one instant on both of the host's clocks.
type reading struct{ wall, monotonic time.Time }

func (r reading) jumpedSince(before reading) bool {
	return (r.wall.Sub(before.wall) - r.monotonic.Sub(before.monotonic)).Abs() > jumpLimit
}

func newClock(host func() time.Time) *clock {
	c := &clock{host: host}
	c.last = c.read()
	return c
}

func (c *clock) read() reading { return reading{c.host().Round(0), time.Now()} }

// now also reports whether the time is checked, and whether the host's clock has just jumped.
func (c *clock) now() (now time.Time, checked, jumped bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.read()
	jumped = r.jumpedSince(c.last)
	c.last, c.checked = r, c.checked && !jumped
	return r.wall.Add(c.offset), c.checked, jumped
}

// set takes the database's time from an answer that has just come to a request
// sent at asked. The time was read before it came, so ticks are never early. It
// is zero if the reply did not tell it.
func (c *clock) set(database time.Time, asked reading) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.read()
	switch {
	case r.jumpedSince(asked): // the answer may be from before a suspension
		return
	case !database.IsZero():
		c.offset = database.Sub(r.wall)
	case !c.checked:
		c.offset = 0
	}
	c.last, c.checked = r, true
}
