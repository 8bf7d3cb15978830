package rules

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// A name's slots are ordinary leases, NAME:slot-0 and up, that share a queue.
// The row of NAME knows how many have been used, and is written with each grant
// of one. That makes those grants take turns, so that one secret gets one slot
// (G4), and none begins during a pause of NAME.

// MaxSlots bounds the slots of one name.
const MaxSlots = 256

const slotInfix = ":slot-"

// SlotName is the name of a slot's lease.
func SlotName(name string, slot int) string { return name + slotInfix + strconv.Itoa(slot) }

// SlotOf is the inverse of SlotName.
func SlotOf(lease string) (name string, slot int, ok bool) {
	i := strings.LastIndex(lease, slotInfix)
	if i < 1 {
		return "", 0, false
	}
	slot, err := strconv.Atoi(lease[i+len(slotInfix):])
	return lease[:i], slot, err == nil && slot >= 0 && slot < MaxSlots && SlotName(lease[:i], slot) == lease
}

func isSlot(lease string) bool {
	_, _, ok := SlotOf(lease)
	return ok
}

// SlotQueue names the queue for a name's slots. No lease has an unprintable name.
func SlotQueue(name string) string { return name + "\x01slots" }

// Queue is the name of the queue in which the request would wait.
func (a *Acquire) Queue() string {
	if a.Slots > 0 {
		return SlotQueue(a.Name)
	}
	return a.Name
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
		d.slots = append(d.slots, NewDraft(row, d.era, d.clock))
	}
	return d.slots
}

// slotWith returns the slot whose current or recent term has the proof, or nil.
func (d *Draft) slotWith(proof Proof) *Draft {
	for _, slot := range d.slotDrafts(0) {
		if _, spent := slot.findSpent(proof); spent || slot.heldWith(proof, 0) {
			return slot
		}
	}
	return nil
}

// decideInSlot applies a request to a slot. If that must be written, so is this row.
func (d *Draft) decideInSlot(slot *Draft, req Request) *Refusal {
	_, refusal := slot.Decide(req)
	if slot.dirty {
		d.requireCommit()
		d.writtenSlot = slot
	}
	return refusal
}

func (a *Acquire) applyToSlots(d *Draft) *Refusal {
	proof, plain := ProofOf(a.Secret), *a
	plain.Slots, plain.Queued = 0, false
	if slot := d.slotWith(proof); slot != nil {
		return d.decideInSlot(slot, &plain)
	}
	if refusal := d.refusePaused(time.Time{}); refusal != nil {
		return refusal
	}
	if refusal := d.refuseInGrace(); refusal != nil {
		return refusal
	}
	ahead, placed := a.candidatesAhead(d.related.SlotQueue, proof)
	if a.Queued && !placed {
		return &Refusal{Code: Unplaced}
	}

	full := d.refuseUntil(d.now.Add(DefaultTTL), Held, "All the slots are held. Try again later, or join the queue with wait.").because(CauseFull)
	for i := range a.Slots {
		slot := d.slotDrafts(i + 1)[i]
		// A candidate is ahead only for the slots that it can use.
		if first := slices.IndexFunc(ahead, func(c Candidate) bool { return c.Slots > i }); first >= 0 {
			slot.head = new(ahead[first])
			slot.head.Priority = maxPriority
		}
		_, refusal := slot.Decide(&plain)
		switch {
		case refusal == nil:
			d.requireCommit()
			d.writtenSlot = slot
			d.slotsUsed, d.Hidden = max(d.slotsUsed, i+1), false
			slot.write.Claim = &Claim{Proof: proof, Priority: a.Priority, Queued: a.Queued, Queue: SlotQueue(d.Name), Chosen: true}
			return nil
		case refusal.Reserved() && !full.reserved:
			full.Detail, full.reserved, full.RetryAfter = refusal.Detail, true, refusal.RetryAfter
		case refusal.Retryable():
			full.RetryAfter = min(full.RetryAfter, refusal.RetryAfter)
		}
		slot.head = slot.storedHead
	}
	// A draft writes one slot. If none is granted, that may be one whose clock was set back.
	if i := slices.IndexFunc(d.slots, func(slot *Draft) bool { return slot.dirty }); i >= 0 {
		d.requireCommit()
		d.writtenSlot = d.slots[i]
	}
	return full
}

// candidatesAhead returns those who come before the request, and whether it is in the queue.
func (a *Acquire) candidatesAhead(queue []Candidate, proof Proof) (ahead []Candidate, placed bool) {
	if i := slices.IndexFunc(queue, func(c Candidate) bool { return c.Proof == proof }); i >= 0 {
		return queue[:i], true
	}
	if i := slices.IndexFunc(queue, func(c Candidate) bool { return c.Priority < a.Priority }); i >= 0 {
		return queue[:i], false
	}
	return queue, false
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

// HasSlots reports whether any slot of this name has ever been granted.
func (r *Record) HasSlots() bool { return r.slotsUsed > 0 }
