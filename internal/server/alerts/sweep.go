package alerts

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/leasesvc/leasesvc/lease/rules"
)

const (
	// A sweep stops at about sweepLimit leases or messages, and the next goes on.
	sweepLimit = 5000
	// readLimit is how many leases, each with its history, are in memory at once.
	readLimit = 250
	// commitLag is how long before a sweep a write that it missed can be dated.
	commitLag = time.Minute
	// recordEvery is how often a sweep that has found nothing is stored.
	recordEvery = 30 * time.Second
)

// sweep turns the changes of leases into messages.
type sweep struct {
	store    Store
	overview Overview
	author   author
	floods   floods
	result   Sweep
}

// run reports whether it has left leases to look at.
func (s *sweep) run(ctx context.Context) (more bool, err error) {
	o := s.overview
	query := ChangeQuery{NewestTarget: o.newestTarget().ID, Limit: sweepLimit}
	if !o.SweptAt.IsZero() && !o.SweptAt.After(o.Clock) {
		query.Since = o.SweptAt.Add(-commitLag)
	}
	changes, err := s.store.ChangedLeases(ctx, query)
	if err != nil {
		return false, err
	}
	stored, err := s.store.AlertMemory(ctx, floodsState)
	if err != nil {
		return false, err
	}
	s.floods = loadFloods(stored, o.Targets, o.Clock)
	more = len(changes) >= sweepLimit
	for chunk := range slices.Chunk(byLease(changes), readLimit) {
		if len(s.result.Messages) >= sweepLimit {
			more = true
			break
		}
		if err := s.lookAtAll(ctx, chunk); err != nil {
			return false, err
		}
	}
	s.sumUp()
	if len(changes) == 0 && len(s.result.Messages) == 0 && !s.isRecordDue() {
		return false, nil
	}
	if floods := toJSON(s.floods); floods != string(stored) {
		s.result.States = append(s.result.States, State{Name: floodsState, Memory: []byte(floods)})
	}
	s.result.Serial, s.result.SweptAt = o.Serial, o.Clock
	if more {
		s.result.SweptAt = o.SweptAt
	}
	landed, err := s.store.CommitSweep(ctx, s.result)
	return more || !landed, err
}

// isRecordDue reports whether to store a sweep that has found nothing. Whoever
// adds a target waits for that.
func (s *sweep) isRecordDue() bool {
	o := s.overview
	return o.Clock.Sub(o.SweptAt).Abs() >= recordEvery || o.hasUnsweptTarget() && !o.Clock.Before(o.newestTarget().CreatedAt)
}

func (s *sweep) sumUp() {
	for _, t := range s.overview.Targets {
		for _, summary := range s.floods[t.ID].summaries(s.overview.Clock) {
			if m, wanted := s.author.summary(t, summary, s.overview.Clock); wanted {
				s.result.Messages = append(s.result.Messages, m)
			}
		}
	}
}

// look is one lease in one sweep.
type look struct {
	name   string
	notes  []int64
	before memory
	// forgotten is the memory from before the history was dropped, if it just was.
	forgotten memory
	status    rules.Status
	// stored is the row. The status is that, brought up to the clock.
	stored  *rules.Record
	history []rules.Ended // newest first
}

func byLease(changes []Change) (looks []*look) {
	seen := map[string]*look{}
	for _, c := range changes {
		l := seen[c.Name]
		if l == nil {
			l = &look{name: c.Name}
			if json.Unmarshal(c.Memory, &l.before) != nil {
				l.before = memory{} // there is none, or the history must rebuild it
			}
			seen[c.Name], looks = l, append(looks, l)
		}
		if c.Note != 0 {
			l.notes = append(l.notes, c.Note)
		}
		if c.Forgotten != 0 && l.before.Replayed <= c.Forgotten {
			if l.before.Alert != "" {
				l.forgotten = l.before
			}
			l.before = memory{}
		}
	}
	return looks
}

func names(looks []*look) []string {
	all := make([]string, len(looks))
	for i, l := range looks {
		all[i] = l.name
	}
	return all
}

func (s *sweep) lookAtAll(ctx context.Context, looks []*look) error {
	snapshot, err := s.store.Read(ctx, names(looks))
	if err != nil {
		return err
	}
	for i, l := range looks {
		row := snapshot.Rows[i]
		l.status, l.stored = believedStatus(row, snapshot.Era, snapshot.Clock), row.Record
	}
	behind := slices.DeleteFunc(slices.Clone(looks), func(l *look) bool { return !s.needsHistory(l) })
	if len(behind) > 0 {
		histories, err := s.store.Histories(ctx, names(behind), rules.HistoryKept)
		if err != nil {
			return err
		}
		for i, l := range behind {
			l.history = histories[i]
		}
	}
	for _, l := range looks {
		s.judge(l)
	}
	return nil
}

// believedStatus keeps a term open for ExpiryDoubt after its expiry.
func believedStatus(row rules.Row, era rules.Era, clock time.Time) rules.Status {
	if r := row.Record; r.Holder != "" && !clock.Before(r.ExpiresAt) && clock.Before(r.ExpiresAt.Add(ExpiryDoubt)) {
		clock = r.ExpiresAt.Add(-time.Microsecond)
	}
	return rules.NewDraft(row, era, clock).Status()
}

// needsHistory reports whether terms before the row's last one can matter. They
// cannot if that succeeded before there was anybody to tell.
func (s *sweep) needsHistory(l *look) bool {
	last := l.status.Previous
	return last != nil && last.Epoch > l.before.Replayed+1 &&
		(!succeeded(last) || !last.EndedAt.Before(s.overview.Targets[0].CreatedAt))
}

// newTerms is oldest first. The history was read after the row, and may be ahead of it.
func (l *look) newTerms() (terms []rules.Ended) {
	last := l.status.Previous
	if last == nil || last.Epoch <= l.before.Replayed {
		return nil
	}
	for _, t := range slices.Backward(l.history) {
		if l.before.Replayed < t.Epoch && t.Epoch < last.Epoch {
			terms = append(terms, t)
		}
	}
	return append(terms, *last)
}

func (s *sweep) judge(l *look) {
	st, now := l.status, s.overview.Clock
	s.result.Notes = append(s.result.Notes, l.notes...)
	s.address(l.status, l.forgotten, memory{}, l.forgotten.closed(forgotten, now))

	after := memory{Replayed: st.Epoch}
	var events []event
	switch {
	case !st.Exists() && st.Hidden:
		events = l.before.closed(forgotten, now)
	case !st.Exists(), st.Retain > 0 && st.Expectation == nil:
		events = l.before.closed(retired, now)
	case st.Trouble() == rules.TroubleUnreadable:
		after, events = damaged(l.before, now)
	case st.Fleet != nil:
		after, events = decideGroup(l.before, st)
	default:
		after, events = decide(l.before, st, l.newTerms())
	}
	after.Summed = s.address(st, l.before, after, events)
	if after.Told = 0; after.Alert != "" {
		after.Told = s.overview.newestTarget().ID
	}
	if st.Exists() || l.watched() {
		s.result.States = append(s.result.States, l.state(after))
	} else {
		s.result.Gone = append(s.result.Gone, l.name)
	}
}

// address gives each target its events, as messages or as part of a flood. It
// returns the new Summed. An alert ends in the way in which it began.
func (s *sweep) address(st rules.Status, before, after memory, events []event) map[int64]floodRef {
	stillSummed := map[int64]floodRef{}
	for _, t := range s.overview.Targets {
		if !strings.HasPrefix(st.Name, t.Prefix) {
			continue
		}
		standing := before.isKnownTo(t)
		in, summed := before.Summed[t.ID]
		for _, e := range eventsFor(t, before, after, events) {
			if !standing {
				in, summed = s.floods.begin(t, st.Name, kindOf(st))
			}
			if standing = !e.Type.ends(); summed {
				s.floods.add(t, in, st.Name, e.Type)
			} else {
				s.result.Messages = append(s.result.Messages, s.author.message(t, e, st))
			}
		}
		if standing && summed {
			stillSummed[t.ID] = in
		}
	}
	return stillSummed
}

func kindOf(st rules.Status) leaseKind {
	if hasTicks(st) || st.Expectation != nil || st.Fleet != nil {
		return jobs
	}
	return locks
}

func hasTicks(st rules.Status) bool {
	return st.Schedule != "" || !st.Term.Tick.IsZero() || st.Previous != nil && !st.Previous.Tick.IsZero()
}

// watched reports whether the store polls the lease, whatever its state says.
func (l *look) watched() bool { return l.stored.Schedule != "" || l.stored.Mark().Watched }

func (l *look) state(m memory) State {
	st := l.status
	state := State{
		Name: st.Name, Epoch: st.Epoch, LookAt: m.lookAt(st), Told: m.Told,
		Polled:   hasTicks(st) || l.watched() || st.Trouble() == rules.TroubleUnreadable,
		Troubled: m.Alert != "" || m.Failures > 0,
	}
	if st.State() == rules.StateFree {
		state.Version = l.stored.Version
	}
	state.Memory, _ = json.Marshal(m)
	return state
}
