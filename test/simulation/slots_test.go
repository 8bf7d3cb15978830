package simulation

import (
	"slices"
	"strconv"
)

const slotInfix = ":slot-"

// slotsOf returns the books of a name's first n slots.
func (c *checker) slotsOf(pool *book, n int) (slots []*book) {
	for i := range n {
		slots = append(slots, c.book(pool.name+slotInfix+strconv.Itoa(i)))
	}
	return slots
}

// usable returns the leases that a request could be granted.
func (c *checker) usable(r *request) []*book {
	if r.slots > 0 {
		return c.slotsOf(r.book, r.slots)
	}
	return []*book{r.book}
}

// checkSlot judges which slot a term is for. Each slot has one holder (G1) and
// a number below its request's slots, so holders never exceed the largest.
func (c *checker) checkSlot(b *book, t *term, w commit) {
	r := t.request
	if b.pool == nil {
		if r.slots > 0 {
			c.fail(slotting, "%s epoch %d goes to a request for a slot", b.name, t.epoch)
		}
		return
	}
	if b.slot >= r.slots {
		c.fail(slotting, "%s goes to %s, who allows %d slots", b.name, r.holder, r.slots)
	}
	for _, other := range c.slotsOf(b.pool, maxSlots) {
		if other.state().remembers(t.attempt) {
			c.fail(g4, "%s goes to a secret that has had %s", b.name, other.name)
		}
		inUse := func(s state) bool { return s.availableAt().Add(s.overrun).After(c.w.clockAt(r.at)) }
		if other.slot < b.slot && other.queueSeenAt.Before(r.at) && !other.sometime(r.at, inUse) {
			c.fail(slotting, "%s goes to %s, and %s was free", b.name, r.holder, other.name)
		}
	}
	c.counts[pickKind(b.slot == 0, firstSlotGranted, laterSlotGranted)]++
	if slices.ContainsFunc(b.undecided, func(twin *request) bool {
		return twin.attempt == t.attempt && twin.server != w.through && !twin.faulted
	}) {
		c.counts[slotRace]++
	}
}

// checkFull requires that each slot which the request may use was taken at some
// time during it, or that somebody who can use it was waiting.
func (c *checker) checkFull(r *request) {
	arrival := c.w.clockAt(r.at)
	c.counts[answerFull]++
	for _, slot := range c.usable(r) {
		if slot.queueSeenAt.Before(r.at) && !slot.sometime(r.at, func(s state) bool { return s.availableAt().Add(s.overrun).After(arrival) }) {
			c.fail(g7, "acquire %s got 409 full, and %s was free", r.book.name, slot.name)
		}
	}
	c.checkReserved(r)
}
