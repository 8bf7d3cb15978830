package rules

import (
	"strconv"
	"strings"
	"time"
)

// A name's slots are ordinary leases, NAME:slot-0 and up. They exclude the name
// itself, and wait in its queue. So they are a shared lock, and it is the exclusive one.
//
// The name and its slots are a family, and every grant in it is decided on the name's
// draft and writes the name's row. That makes them take turns, so that none rests on
// an old reading of another (G1), one secret gets one slot (G4), and none begins during
// a pause of the name (G13). A slot is renewed and released without that row.

// MaxSlots bounds the slots of one name.
const MaxSlots = 256

const slotInfix = ":slot-"

// SlotName is the name of a slot's lease.
func SlotName(name string, slot int) string { return name + slotInfix + strconv.Itoa(slot) }

// SlotOf is the inverse of SlotName. A slot has no slots.
func SlotOf(lease string) (name string, slot int, ok bool) {
	i := strings.LastIndex(lease, slotInfix)
	if i < 1 {
		return "", 0, false
	}
	slot, err := strconv.Atoi(lease[i+len(slotInfix):])
	name = lease[:i]
	return name, slot, err == nil && slot >= 0 && slot < MaxSlots && SlotName(name, slot) == lease && FamilyOf(name) == name
}

// FamilyOf is the name whose slot this lease is, or else the lease's own.
func FamilyOf(lease string) string {
	if name, _, isSlot := SlotOf(lease); isSlot {
		return name
	}
	return lease
}

// HasSlots reports whether any slot of this name has ever been granted.
func (r *Record) HasSlots() bool { return r.slotsUsed > 0 }

// Reach is one more than the highest slot that the request could get, or 0.
func (a *Acquire) Reach() int {
	if _, slot, isSlot := SlotOf(a.Name); isSlot {
		return slot + 1
	}
	return a.Slots
}

func (d *Draft) family() *Draft {
	if d.parent != nil {
		return d.parent
	}
	return d
}

// slotDrafts returns at least n slots. One that was not read counts as unused.
func (d *Draft) slotDrafts(n int) []*Draft {
	for i := len(d.slots); i < max(n, len(d.related.Slots)); i++ {
		var row Row
		if i < len(d.related.Slots) {
			row = d.related.Slots[i]
		} else {
			row.Record = &Record{Name: SlotName(d.Name, i)}
		}
		slot := NewDraft(row, d.era, d.clock)
		slot.parent, slot.slot, d.slotDirty = d, i, d.slotDirty || slot.dirty
		d.slots = append(d.slots, slot)
	}
	return d.slots
}

// slotNamed returns nil if the lease is no slot of this name.
func (d *Draft) slotNamed(lease string) *Draft {
	if name, i, isSlot := SlotOf(lease); isSlot && name == d.Name {
		return d.slotDrafts(i + 1)[i]
	}
	return nil
}

// decideInSlot applies a request to a slot, which the answer is then about.
func (d *Draft) decideInSlot(slot *Draft, req Request) *Refusal {
	_, refusal := slot.Decide(req)
	d.answering = slot
	return refusal
}

// applyToSlots grants the lowest free slot that nobody ahead of the request can use (G10).
func (a *Acquire) applyToSlots(d *Draft, proof Proof) *Refusal {
	if slot := d.slotWith(proof); slot != nil {
		plain := *a
		plain.Slots = 0
		return d.decideInSlot(slot, &plain)
	}
	if refusal := d.refusePaused(time.Time{}); refusal != nil {
		return refusal
	}
	if refusal := d.refuseInGrace(); refusal != nil {
		return refusal
	}
	if refusal := d.refuseHeld(); refusal != nil {
		return refusal
	}
	if a.dropped(d) {
		return &Refusal{Code: Unplaced}
	}
	summary, claim := d.slotSummary(), a.claim(proof)
	var refusal *Refusal
	for _, v := range summary.vacancies {
		switch {
		case v.slot >= a.Slots:
		case claim.barred(v.first) && v.first == nil:
			return &Refusal{Code: Unplaced}
		case claim.barred(v.first):
			refusal = d.refuseFor(v.first).because(CauseFull)
		default:
			if refusal := d.refuseInLongGrace(a.span()); refusal != nil {
				return refusal
			}
			slot := d.slotDrafts(v.slot + 1)[v.slot]
			a.begin(slot, proof, time.Time{}, nil)
			d.SlotCount = a.Slots
			// The swap checks the head of the queue, unless that has no use for this slot.
			slot.write.Claim.Queue, slot.write.Claim.Chosen = d.Name, d.head != nil && !d.head.canUse(v.slot)
			d.answering = slot
			return nil
		}
	}
	soonest := summary.soonestFree[a.Slots-1]
	if refusal != nil {
		refusal.RetryAfter = min(refusal.RetryAfter, soonest.Sub(d.now))
		return refusal
	}
	return d.refuseUntil(soonest, Held, "All the slots are held. Try again later, or join the queue with wait.").because(CauseFull)
}

// applyToSlot is for a request that names one slot, and waits in that slot's own queue.
func (a *Acquire) applyToSlot(d, slot *Draft) *Refusal {
	refusal := d.decideInSlot(slot, a)
	// Those who want the name must read this slot, to see who waits for it.
	if a.Queued && slot.slot >= d.slotsUsed {
		d.countSlot(slot.slot)
	}
	return refusal
}

// heldFor is how long the lease's term, or the delay after it, has left. It is a
// span since rows of one family may differ a little in what time it is.
func (d *Draft) heldFor() time.Duration {
	if d.open() {
		return d.ExpiresAt.Sub(d.now)
	}
	return max(d.AvailableAt.Sub(d.now), 0)
}

// refuseHeldInFamily keeps a slot from beginning while its name is held, and the reverse.
func (d *Draft) refuseHeldInFamily() *Refusal {
	const advice = " Try again later, or join the queue with wait."
	if d.parent != nil {
		return d.refuseUntil(d.now.Add(d.parent.heldFor()), Held, "The name that this slot belongs to is held."+advice).because(CauseNameHeld)
	}
	summary := d.slotSummary()
	if slot := summary.unreadable; slot != nil {
		return slot.refuseUnreadable(nil)
	}
	return d.refuseUntil(summary.heldUntil, Held, "Some of the name's slots are held."+advice).because(CauseSlotsHeld)
}

// firstInFamily is the first of those who wait in another queue for a lease that this one
// excludes. That happens only when somebody asks for one slot by its own name.
func (d *Draft) firstInFamily() *Candidate {
	if d.parent != nil {
		return d.parent.firstFor(d.slot)
	}
	return d.slotSummary().first
}

// firstFor is the first in the name's queue who wants this slot, or all of them.
func (d *Draft) firstFor(slot int) *Candidate {
	if d.head == nil || d.head.canUse(slot) {
		return d.head
	}
	for i := range d.related.Queue {
		if c := &d.related.Queue[i]; c.canUse(slot) {
			return c
		}
	}
	return nil
}

// countSlot writes the name's row, as each grant of one of its slots must.
func (d *Draft) countSlot(slot int) {
	d.requireCommit()
	d.slotsUsed, d.Hidden = max(d.slotsUsed, slot+1), false
}

// closeExpiredSlots precedes a grant of the name. A renewal that was made just
// in time may be on its way, and only a write of its slot conflicts with that.
func (d *Draft) closeExpiredSlots() {
	for _, slot := range d.slotDrafts(0) {
		if slot.stored.open() {
			slot.requireCommit()
		}
	}
}

// slotsInUse returns the slots that have an open term.
func (d *Draft) slotsInUse() (inUse []Status) {
	for _, slot := range d.slotDrafts(0) {
		if slot.open() {
			inUse = append(inUse, slot.Status())
		}
	}
	return inUse
}
