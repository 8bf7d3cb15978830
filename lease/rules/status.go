package rules

import (
	"hash/fnv"
	"strconv"
	"time"
)

// State is a lease's state as users see it.
type State string

// A revoked term still lasts, but cannot be renewed.
const (
	StateFree    State = "free"
	StateHeld    State = "held"
	StateRevoked State = "revoked"
)

// Status is a lease at one instant. A term that has expired by Now is already
// ended in it.
type Status struct {
	*Record
	Now time.Time
	// Queue and Slots, which are those in use, are filled by a Get alone.
	Queue []Candidate
	Slots []Status
	// slotEnds comes with them, and has when each slot's last term ended.
	slotEnds []time.Time
	// slotsInGrace comes with them too, and is set while lost history keeps any slot from beginning.
	slotsInGrace bool
}

// Exists reports whether users can see the lease.
func (s Status) Exists() bool { return s.exists() }

// State reports whether the lease is free, held or revoked.
func (s Status) State() State {
	switch {
	case !s.open():
		return StateFree
	case s.Term.Revocation != "":
		return StateRevoked
	}
	return StateHeld
}

// Cursor changes with the epoch, the state and the value, and with nothing else.
func (s Status) Cursor() string {
	b := strconv.AppendInt(make([]byte, 0, 32), s.Epoch, 10)
	b = append(b, s.State()[0])
	if s.Term.Value != "" {
		h := fnv.New64a()
		_, _ = h.Write([]byte(s.Term.Value))
		b = strconv.AppendUint(b, h.Sum64(), 36)
	}
	return string(b)
}

// Attempts is how often the running term's tick may be started, or 0.
func (s Status) Attempts() int {
	if s.Term.Tick.IsZero() {
		return 0
	}
	return s.lastTick.allowed
}

// NextTick is the next tick that nobody has been granted, or zero without a
// schedule.
func (s Status) NextTick() time.Time {
	return s.tickAfter(later(s.Now, s.lastTick.at))
}
