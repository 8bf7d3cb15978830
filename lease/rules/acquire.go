package rules

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/leasesvc/leasesvc/internal/schedule"
)

// DefaultTTL is the length of a term whose request names none.
const DefaultTTL = 30 * time.Second

// Acquire asks for a new term.
type Acquire struct {
	Name   string
	Holder string
	// Anonymous marks a Holder that the caller did not choose.
	Anonymous bool
	Secret    string
	// Proposed marks a Secret that the caller chose, and so can retry with.
	Proposed bool
	TTL      time.Duration // 0 for the default
	// ConfirmWithin, if set, is how long the term lasts until its first renewal.
	ConfirmWithin time.Duration
	Value         *string
	Key           string

	Wait     time.Duration
	Priority int
	Preempt  bool
	// Queued is set by the service once the request has joined the queue.
	Queued bool

	Schedule *schedule.Schedule
	// Timezone is the Schedule's if the caller chose it, and empty if that is only a default.
	Timezone string
	Tick     time.Time
	Attempts int // 0 for one
	// AskedAgo is how long ago the caller first asked. Schedule means the tick of that time.
	AskedAgo time.Duration
	// Triggered asks for the run that a Trigger has called for, in place of a tick.
	Triggered bool
	// Line, if set, is the Digest that the job's Line must have.
	Line string

	MinHold   time.Duration
	LockDelay time.Duration

	// Slots, if set, asks for the lowest free one of that many. Name is then no slot's.
	Slots int
	// Once refuses all later terms if this one succeeds.
	Once bool
	// Fingerprint stands for the request's content, and must be that of the name's earlier ones.
	Fingerprint string
	Retain      time.Duration // 0 for ever, or with Once for the default
}

func (a *Acquire) apply(d *Draft) *Refusal {
	if slot := d.slotNamed(a.Name); slot != nil {
		return a.applyToSlot(d, slot)
	}
	proof := ProofOf(a.Secret)
	if a.Slots > 0 {
		return a.applyToSlots(d, proof)
	}
	tick, ticks, refusal := a.chooseTick(d)
	if refusal != nil {
		return refusal
	}
	if d.open() && d.Term.proof == proof {
		refusal = a.repeat(d)
	} else if refusal = a.obstacle(d, proof, tick); refusal == nil {
		a.begin(d, proof, tick, ticks)
	}
	if refusal != nil {
		refusal.Tick = tick
	}
	return refusal
}

// repeat answers a retry with the term that the first try won (G4).
func (a *Acquire) repeat(d *Draft) *Refusal {
	if d.Term.Revocation != "" {
		return d.refuseLost(d.Term.Revocation)
	}
	if !a.Anonymous && a.Holder != d.Holder {
		r := d.refuse(Held, "This secret belongs to another holder's term. Use a new secret for each attempt.")
		r.RetryAfter = d.ExpiresAt.Sub(d.now)
		return r
	}
	// Asking again does not show that the caller has heard of its grant.
	if d.Term.unconfirmed && a.ConfirmWithin > 0 {
		d.requireCommit()
		d.extendBy(min(a.ConfirmWithin, d.Term.TTL))
		return nil
	}
	// This may be a try that was delayed, so it undoes nothing that a renewal has set.
	ttl, value := a.TTL, a.Value
	if d.Term.ttlAmended {
		ttl = 0
	}
	if d.Term.valueAmended {
		value = nil
	}
	d.renew(ttl, value)
	d.extendBy(a.TTL)
	return nil
}

// obstacle returns the first thing that keeps a new term from beginning.
func (a *Acquire) obstacle(d *Draft, proof Proof, tick time.Time) *Refusal {
	if s, ok := d.findSpent(proof); ok {
		return d.refuseLost(s.outcome)
	}
	if refusal := a.refuseDone(d); refusal != nil {
		return refusal
	}
	if refusal := d.refusePaused(tick); refusal != nil {
		return refusal
	}
	if refusal := cmp.Or(a.refuseLine(d, tick), d.refuseUntriggered(a.Triggered), d.refuseTick(tick)); refusal != nil {
		return refusal
	}
	// Preempting is for candidates alone, or the lease that it frees could go to another.
	if a.Queued && !a.dropped(d) && a.outranksHolder(d) {
		d.revoke(Preempted, Revocation{Reason: "preempted by " + a.Holder, Key: a.Key})
	}
	if refusal := d.refuseInGrace(); refusal != nil {
		return refusal
	}
	if refusal := d.refuseHeld(); refusal != nil {
		return refusal
	}
	if refusal := d.refuseHeldInFamily(); refusal != nil {
		return refusal
	}
	if refusal := d.refuseInLongGrace(a.span()); refusal != nil {
		return refusal
	}
	return a.refuseOutOfTurn(d, proof)
}

func (a *Acquire) refuseOutOfTurn(d *Draft, proof Proof) *Refusal {
	own := &Candidate{Priority: a.Priority, Place: math.MaxInt64}
	switch {
	case a.dropped(d):
		return &Refusal{Code: Unplaced}
	case a.claim(proof).barred(d.head):
		return d.refuseFor(d.head)
	case d.head != nil && d.head.Proof == proof:
		own = d.head
	}
	if first := firstOf(own, d.firstInFamily()); first != own {
		return d.refuseFor(first)
	}
	return nil
}

// dropped reports that the request is not in the queue any more, since the head has the highest priority there.
func (a *Acquire) dropped(d *Draft) bool {
	return a.Queued && (d.head == nil || d.head.Priority < a.Priority)
}

// outranksHolder is false during a grace, in which the lease would only stand idle.
func (a *Acquire) outranksHolder(d *Draft) bool {
	t := d.Term
	return a.Preempt && d.open() && t.preemptible && t.Revocation == "" && a.Priority > t.Priority &&
		d.refuseInLongGrace(a.span()) == nil
}

func (a *Acquire) span() time.Duration { return cmp.Or(a.TTL, DefaultTTL) + a.LockDelay }

func (a *Acquire) claim(proof Proof) Claim {
	return Claim{Proof: proof, Priority: a.Priority, Queued: a.Queued}
}

func (d *Draft) refuseHeld() *Refusal {
	if d.open() {
		return d.refuseUntil(d.ExpiresAt, Held, "The lease is held. Try again later, or join the queue with wait.")
	}
	return d.refuseUntil(d.AvailableAt, Held, "The last term's min_hold or lock_delay is still running. Try again later.")
}

// refuseFor keeps a free lease for a candidate, if there is one. That may itself be
// waiting for the family's first, so the answer lasts no longer than either does.
func (d *Draft) refuseFor(c *Candidate) *Refusal {
	if c == nil {
		return nil
	}
	family := d.family()
	first := firstOf(c, firstOf(family.head, family.slotSummary().first))
	r := d.refuseUntil(later(earlier(c.LapsesAt, first.LapsesAt), d.now.Add(time.Millisecond)), Held,
		"The lease is reserved for a candidate in its queue. Join the queue with wait.")
	r.reserved = true
	return r
}

func (a *Acquire) begin(d *Draft, proof Proof, tick time.Time, ticks *schedule.Schedule) {
	d.requireCommit()
	d.Epoch = d.nextEpoch()
	d.Holder, d.AcquiredAt, d.Hidden, d.AvailableAt = a.Holder, d.now, false, time.Time{}
	d.Term = Term{
		TTL: cmp.Or(a.TTL, DefaultTTL), Priority: a.Priority, Key: a.Key,
		proof: proof, preemptible: a.Preempt, minHold: a.MinHold, lockDelay: a.LockDelay,
		unconfirmed: a.ConfirmWithin > 0, once: a.Once,
	}
	d.once = onceState{used: a.Once, fingerprint: cmp.Or(d.once.fingerprint, a.Fingerprint)}
	if d.Retain = a.Retain; a.Once {
		d.Retain = cmp.Or(a.Retain, defaultOnceRetain)
	}
	if a.Value != nil {
		d.Term.Value = *a.Value
	}
	if !tick.IsZero() {
		d.startTick(tick, a.Attempts)
	}
	if d.Term.Triggered = a.Triggered; a.Triggered {
		d.trigger = triggerState{epoch: d.Epoch}
	}
	if ticks != nil {
		d.setSchedule(ticks, tick)
	}
	d.extendBy(min(cmp.Or(a.ConfirmWithin, d.Term.TTL), d.Term.TTL))
	d.write.Claim = new(a.claim(proof))
	d.write.Claim.Chosen = d.Handover != nil && d.Handover.Proof == proof
	d.Handover = nil
	d.dequeue(proof)
	if d.parent == nil {
		d.closeExpiredSlots()
	} else {
		d.parent.countSlot(d.slot)
		d.parent.rememberSpan(d.Term.span())
	}
}

// dequeue hides the winner from the draft's later requests, as the write will
// from all others. It makes a copy, since the row and earlier answers share the queue.
func (d *Draft) dequeue(winner Proof) {
	if len(d.related.Queue) == 0 {
		return
	}
	queue := slices.DeleteFunc(slices.Clone(d.related.Queue), func(c Candidate) bool { return c.Proof == winner })
	d.related, d.head = &Related{Queue: queue, Slots: d.related.Slots}, nil
	if len(queue) > 0 {
		d.head = &queue[0]
	}
}

// nextEpoch is above all that the name may have had: before history was lost,
// or in a row that has been pruned (G2).
func (d *Draft) nextEpoch() int64 {
	return max(cmp.Or(d.Epoch, d.era.Pruned), d.era.Floor) + 1
}
