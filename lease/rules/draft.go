package rules

import (
	"cmp"
	"time"
)

// Request is one of this package's requests. Its apply method is its rule.
type Request interface {
	apply(d *Draft) *Refusal
}

// Draft is one lease during one round: the row as the requests so far have left
// it, and the write that would make this true.
type Draft struct {
	*Record
	stored     *Record
	clock, now time.Time // as it was read, and never before the row's last write
	era        Era
	head       *Candidate
	related    *Related

	write      Write
	dirty      bool
	lapsed     bool // its Retain has run out
	doubtsMark bool // the stored row does not tell what its mark is
	forgotten  bool

	// A name with slots has these. The first three are made when they are first needed.
	slots     []*Draft
	summary   *slotSummary
	secrets   map[[8]byte]*Draft
	slotDirty bool
	answering *Draft // the slot that the last request was about

	// A slot has these while it is decided with its name.
	parent *Draft
	slot   int
}

// unrelated is the Related of a row that needs none.
var unrelated Related

// NewDraft brings a row up to the clock. A term or a pause that has run out is
// over in the draft, though that alone is no reason to write.
func NewDraft(row Row, era Era, clock time.Time) *Draft {
	r := row.Record
	d := &Draft{
		Record: r, stored: r, clock: clock, now: clock, era: era, head: row.Head,
		related: cmp.Or(row.Related, &unrelated),
		write:   Write{OldVersion: r.Version},
	}
	if r.unreadable == nil && r.WrittenAt.Sub(clock) > maxClockRetreat {
		d.rewind()
	} else {
		// A reading may be a little older than the row, and time must not run backwards.
		d.now = later(clock, r.WrittenAt)
	}
	d.clearFutureDates()
	switch {
	case !d.open():
	case d.now.Before(d.ExpiresAt):
		d.write.LiveUntil = d.ExpiresAt
	default:
		d.cloneRecord()
		d.expire()
	}
	if p := d.Paused; p != nil && !p.Until.IsZero() && !d.now.Before(p.Until) {
		d.cloneRecord()
		d.endPause(p.Until)
	}
	d.followHandover()
	d.dropStaleTrigger()
	d.lapseIfDue()
	return d
}

// Decide applies a request. The answer, even a refusal, holds only once the
// draft's Writes have landed, if it is Dirty by then.
func (d *Draft) Decide(req Request) (Status, *Refusal) {
	d.answering = nil
	refusal := d.refuseUnreadable(req)
	if refusal == nil {
		refusal = req.apply(d)
	}
	if d.answering != nil {
		return d.answering.Status(), refusal
	}
	st := d.Status()
	if req == (Get{WithQueue: true}) {
		st.Queue, st.Slots = d.related.Queue, d.slotsInUse()
		for _, slot := range d.slots {
			st.slotEnds = append(st.slotEnds, slot.lastEndedAt())
		}
		st.slotsInGrace = len(d.slots) > 0 && d.era.hasGrace() && d.refuseInLongGrace(0) != nil
	}
	return st, refusal
}

// Status is the lease as the draft has it.
func (d *Draft) Status() Status { return Status{Record: d.Record, Now: d.now} }

// Dirty reports whether the answers so far need a commit.
func (d *Draft) Dirty() bool { return d.dirty || d.slotDirty }

// Full reports that later requests belong in the next round: one write begins at most
// one term in a family, and a row that is forgotten or deleted takes no more.
func (d *Draft) Full() bool {
	slotGranted := d.answering != nil && d.answering.write.Claim != nil
	return d.forgotten || d.write.Delete || slotGranted || d.write.Claim != nil && !d.open()
}

// Writes is what makes the draft true: those of its row and its slots that have changed.
// A grant comes last, and lands only if all the others do.
func (d *Draft) Writes() (writes []Write) {
	var grant *Draft
	for _, member := range append([]*Draft{d}, d.slots...) {
		if member.write.Claim != nil {
			grant = member
		} else if member.dirty {
			writes = append(writes, member.ownWrite())
		}
	}
	if grant != nil {
		grant.write.Follows = len(writes)
		writes = append(writes, grant.ownWrite())
	}
	return writes
}

func (d *Draft) ownWrite() Write {
	w := d.write
	w.Record = d.Record
	// A name that has had no term is listed only while it is expected, paused or has slots.
	w.Record.Hidden = !d.exists()
	// Plain renewals leave the mark behind the row, so it is written even if it seems unchanged.
	mark := d.Mark()
	if !mark.PruneAt.IsZero() {
		mark.PruneAt = later(mark.PruneAt, d.neededUntil())
	}
	switch {
	case w.Delete:
		w.Mark = &Mark{}
	case d.doubtsMark || mark != Mark{} || d.stored.Mark() != Mark{}:
		w.Mark = &mark
	}
	return w
}

// cloneRecord makes the next version, and leaves the old record to the answers that already show it.
func (d *Draft) cloneRecord() {
	r := *d.Record
	r.Version = cmp.Or(d.write.OldVersion, d.era.Pruned) + 1
	r.WrittenAt = d.now
	d.Record = &r
}

// requireCommit must precede any change, and any answer that needs a commit.
func (d *Draft) requireCommit() {
	d.cloneRecord()
	d.markDirty()
}

func (d *Draft) markDirty() {
	d.dirty, d.family().summary = true, nil
	if d.parent != nil {
		d.parent.slotDirty = true
	}
}

// endTerm closes the open term. A revocation overrides the outcome.
func (d *Draft) endTerm(outcome Outcome, at time.Time, released bool) *Ended {
	d.rememberSpan(d.Term.span())
	t := d.Term
	if t.Revocation != "" {
		outcome = t.Revocation
	}
	e := &Ended{
		Epoch: d.Epoch, Holder: d.Holder, AcquiredAt: d.AcquiredAt, EndedAt: at,
		Outcome: outcome, ExitCode: NoExitCode, Reason: t.RevokeReason,
		Tick: t.Tick, Attempt: t.Attempt, Triggered: t.Triggered, Key: t.Key, RevokedBy: t.RevokedBy, revocations: t.revocations,
	}
	spent := make([]spentSecret, 1, spentKept)
	spent[0] = spentSecret{half: t.proof.half(), epoch: d.Epoch, outcome: outcome, released: released}
	d.spent = append(spent, d.spent[:min(len(d.spent), spentKept-1)]...)

	if t.minHold > 0 {
		d.AvailableAt = d.AcquiredAt.Add(t.minHold)
	}
	d.write.History = append(d.write.History, HistoryEntry{Position: int(d.ended % HistoryKept), Term: e})
	d.ended++
	d.Previous, d.Term, d.Holder = e, Term{}, ""
	d.AcquiredAt, d.ExpiresAt = time.Time{}, time.Time{}
	return e
}
