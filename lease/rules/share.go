package rules

import (
	"slices"
	"time"
)

// A name's slots are shared with no coordinator. Each member holds a slot of NAME:members, and asks
// again and again what to do. One that has too few slots waits in the queue for them. One that has too
// many gives some up, but only while somebody waits, so a member that is dead or stuck is given nothing.

const (
	// A member asks every second. In a large group each asks less often, so that they are lookGap apart.
	lookEvery = time.Second
	lookGap   = 50 * time.Millisecond
	// joinSettles is how long slots stay put after a join, since others may follow.
	joinSettles = 900 * time.Millisecond
	// joinsHoldUp bounds how long a free slot is kept for newcomers. One that crashes at each start never stops joining.
	joinsHoldUp = 10 * time.Second
	// A slot is abandoned once it has been free for this many looks. A member whose work
	// has lately failed waits for longer, so that a healthy one comes first.
	abandonedAfter, abandonedForTroubled = 3, 10
)

// MembersOf is the name whose slots the members hold.
func MembersOf(name string) string { return name + ":members" }

// Member is what one member says of itself.
type Member struct {
	// Slots is how many it takes the name to have.
	Slots int
	// Place is its slot of NAME:members.
	Place int
	// Holding has the slots whose work runs, oldest first.
	Holding []int
	// Resting counts the slots whose work has lately ended by itself, or will not stop.
	Resting int
}

// Advice is what a member should do until it asks again.
type Advice struct {
	// Share is how many slots to hold, rest from or wait for.
	Share int
	// GiveUp has the slots whose work should stop.
	GiveUp []int
	// Adopt is how many free slots to try for beyond the Share, with no wait.
	Adopt      int
	AskAgainIn time.Duration
}

// Advise takes the name and its members as a Get with the queue has them.
func (m *Member) Advise(name, members Status) Advice {
	list := slices.Clone(members.Slots)
	slices.SortStableFunc(list, func(a, b Status) int { return a.AcquiredAt.Compare(b.AcquiredAt) })
	advice := Advice{AskAgainIn: max(lookEvery, time.Duration(len(list))*lookGap)}
	rank := slices.IndexFunc(list, func(st Status) bool { return st.Name == SlotName(members.Name, m.Place) })
	if rank < 0 {
		return advice // it keeps what it has
	}
	joined, lastJoin := list[rank].AcquiredAt, list[len(list)-1].AcquiredAt
	switch writerWaits := slices.ContainsFunc(name.Queue, func(c Candidate) bool { return c.Slots == 0 }); {
	case name.Paused != nil, name.slotsInGrace: // a slot that was given up now would run nowhere
		advice.Share = shareOf(m.Slots, len(list), rank)
		return advice
	case writerWaits:
		advice.GiveUp = m.Holding
		return advice
	case members.Now.Sub(lastJoin) >= joinSettles:
		advice.Share = shareOf(m.Slots, len(list), rank)
		advice.GiveUp = m.surplus(advice.Share, name)
	}
	if len(m.Holding)+m.Resting >= advice.Share && !name.open() {
		advice.Adopt = m.toAdopt(name, joined, lastJoin, len(list), advice.AskAgainIn)
	}
	return advice
}

// shareOf gives the odd slots to the members that have been there longest. A
// join then raises nobody's share and an exit lowers nobody's, so the fewest move.
func shareOf(slots, members, rank int) int { return (slots - rank + members - 1) / members }

// surplus is the newest slots beyond the share, of those that a candidate could be granted.
func (m *Member) surplus(share int, name Status) (slots []int) {
	for _, slot := range slices.Backward(m.Holding) {
		if len(slots) == max(len(m.Holding)-share, 0) {
			break
		}
		if st := name.slotInUse(slot); name.slotAwaited(slot) && (st == nil || st.Paused == nil) {
			slots = append(slots, slot)
		}
	}
	return slots
}

// toAdopt covers this member's part of the slots that have been free for so long that somebody must be stuck.
func (m *Member) toAdopt(name Status, joined, lastJoin time.Time, members int, look time.Duration) int {
	limit := abandonedAfter * look
	if m.Resting > 0 {
		limit = abandonedForTroubled * look
	}
	// The lowest free slot is granted first, so the way to one leads over all below it.
	var wayTo []int
	free := 0
	for slot := range m.Slots {
		if name.slotInUse(slot) != nil || name.slotAwaited(slot) {
			continue
		}
		since := name.slotFreeSince(slot)
		keptUntil := earlier(lastJoin.Add(look), later(since, joined).Add(joinsHoldUp))
		if free++; name.Now.Sub(later(since, keptUntil)) >= limit {
			wayTo = append(wayTo, free)
		}
	}
	if len(wayTo) == 0 {
		return 0
	}
	return wayTo[shareOf(len(wayTo), max(members-1, 1), 0)-1]
}

// slotInUse is nil if the slot has no open term.
func (s Status) slotInUse(slot int) *Record {
	name := SlotName(s.Name, slot)
	for _, st := range s.Slots {
		if st.Name == name {
			return st.Record
		}
	}
	return nil
}

// slotAwaited reports whether a candidate in the name's queue can use the slot.
func (s Status) slotAwaited(slot int) bool {
	return slices.ContainsFunc(s.Queue, func(c Candidate) bool { return c.canUse(slot) })
}

// slotFreeSince is when the slot's or the name's last term ended, or zero if neither has had one.
func (s Status) slotFreeSince(slot int) time.Time {
	ended := s.lastEndedAt()
	if slot < len(s.slotEnds) {
		return later(ended, s.slotEnds[slot])
	}
	return ended
}
