// Package storetest holds every lease.Store to the same rules.
package storetest

import (
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// Run checks a store. open returns an empty one each time.
func Run(t *testing.T, open func(*testing.T) lease.Store) {
	// Most rules keep to names of their own, and so can share a database.
	started := func(t *testing.T) lease.Store {
		store := open(t)
		if _, err := store.Recover(t.Context(), time.Minute, true); err != nil {
			t.Fatal(err)
		}
		return store
	}
	shared := started(t)
	for name, rule := range map[string]func(*subject){
		"a row reads back as it was written":                  rowsRoundTrip,
		"G1 a write lands only on the version that it read":   versionsAreCompared,
		"G1 of many writers of one version, one lands":        oneWriterWins,
		"G1 a write does not land after the expiry it saw":    expiryBoundsAWrite,
		"G8 an old or future decision does not land":          decisionsGoStale,
		"G6 a plain renewal counts from the database's clock": plainRenewalsExtend,
		"G4 a write lands only with those that it follows":    writesFollow,
		"a chosen claim need only be in its queue":            chosenClaimsPass,
		"G1 a plain renewal extends only its own live term":   plainRenewalsMiss,
		"G1 a plain renewal voids a decision on the old row":  plainRenewalsConflict,
		"history is a ring, written only with its row":        historyIsARing,
		"a scan pages by name within its bounds":              scansPage,
		"the queue is by priority, then by arrival":           queueIsOrdered,
		"nobody passes a live candidate":                      claimsRespectTheQueue,
		"a candidate keeps its place on another server":       placesMove,
		"a late sync changes nothing":                         lateSyncsAreIgnored,
		"a queue holds 1,000 candidates":                      queuesAreBounded,
		"G8 a silent server's candidates lapse":               silentServersLapse,
		"waiting, preempting and watching work on two hosts":  servicesCooperate,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rule(&subject{t, shared, t.Name() + "/"})
		})
	}
	t.Run("G2 a recovery raises the floor and voids earlier decisions", func(t *testing.T) {
		t.Parallel()
		recoveryRaisesTheFloor(&subject{t, open(t), ""})
	})
	t.Run("G2 a new row starts above all that were deleted", func(t *testing.T) {
		t.Parallel()
		deletionsRaiseThePruned(&subject{t, started(t), ""})
	})
}

type subject struct {
	*testing.T
	store  lease.Store
	prefix string
}

func (s *subject) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func equal[T any](s *subject, what string, got, want T) {
	s.Helper()
	if !reflect.DeepEqual(got, want) {
		s.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func (s *subject) read(name string) (rules.Row, rules.Snapshot) {
	s.Helper()
	snap, err := s.store.Read(s.Context(), []string{s.prefix + name})
	s.must(err)
	return snap.Rows[0], snap
}

// grant is a write that gives the lease to holder for a minute.
func (s *subject) grant(name, holder string, oldVersion int64) rules.Write {
	_, snap := s.read(name)
	return rules.Write{
		OldVersion: oldVersion, Claim: &rules.Claim{Proof: proof(holder)},
		Record: &rules.Record{
			Name: s.prefix + name, Version: oldVersion + 1, Epoch: oldVersion + 1, Holder: holder,
			AcquiredAt: snap.Clock, ExpiresAt: snap.Clock.Add(time.Minute), WrittenAt: snap.Clock, Term: rules.Term{TTL: time.Minute},
		},
	}
}

// swap returns the indexes of the writes that conflicted. It decides anew if a
// busy machine has let the decision grow old.
func (s *subject) swap(writes ...rules.Write) []int {
	s.Helper()
	for {
		began := time.Now()
		_, snap := s.read("")
		conflicted := s.try(rules.Swap{DecidedAt: snap.Clock, Era: snap.Era, Writes: writes})
		if len(conflicted) < len(writes) || time.Since(began) < rules.MaxSwapDelay {
			return conflicted
		}
	}
}

func (s *subject) try(swap rules.Swap) (conflicted []int) {
	s.Helper()
	landed, err := s.store.Swap(s.Context(), swap)
	s.must(err)
	for i := range swap.Writes {
		if !landed[i] {
			conflicted = append(conflicted, i)
		}
	}
	return conflicted
}

func (s *subject) lands(w rules.Write) bool { return len(s.swap(w)) == 0 }

func (s *subject) history(name string, limit int) []rules.Ended {
	s.Helper()
	all, err := s.store.Histories(s.Context(), []string{s.prefix + "none", s.prefix + name}, limit)
	s.must(err)
	equal(s, "another lease's history", len(all[0]), 0)
	return all[1]
}

func proof(of string) (p rules.Proof) {
	copy(p[:], of)
	return p
}

var hostileText = []string{`'); DROP TABLE leases; --`, `a\`, `"{x,y}"`, "NULL", `$1 $$ \x00 %s`, "ünï 雪 🙂", `''\'`}

func rowsRoundTrip(s *subject) {
	var writes []rules.Write
	for _, text := range hostileText {
		w := s.grant(text, text, 0)
		r := w.Record
		r.Epoch, r.Term.Value, r.Term.Priority, r.Term.TTL = 1<<53-1, text+"\n", -7, 24*time.Hour
		r.Previous = &rules.Ended{Epoch: 4, Holder: text, EndedAt: r.AcquiredAt, Outcome: rules.Failed, ExitCode: 3, Note: text}
		writes = append(writes, w)
	}
	equal(s, "conflicts", len(s.swap(writes...)), 0)
	for i, w := range writes {
		got, _ := s.read(hostileText[i])
		equal(s, "state", got.Record.AppendState(nil), w.Record.AppendState(nil))
		equal(s, "columns", columns(got.Record), columns(w.Record))
	}
	unknown, _ := s.read("unknown")
	equal(s, "an unknown name", *unknown.Record, rules.Record{Name: s.prefix + "unknown"})
}

func columns(r *rules.Record) string {
	return fmt.Sprintln(r.Name, r.Version, r.Epoch, r.Hidden, r.Holder, rules.Micros(r.AcquiredAt), rules.Micros(r.ExpiresAt), rules.Micros(r.WrittenAt))
}

func versionsAreCompared(s *subject) {
	s.swap(s.grant("a", "first", 0), s.grant("b", "first", 0), s.grant("c", "first", 0))
	s.swap(s.grant("c", "second", 1))
	conflicted := s.swap(s.grant("a", "x", 0), s.grant("b", "x", 1), s.grant("c", "x", 1), s.grant("d", "x", 0), s.grant("e", "x", 1))
	equal(s, "conflicted", conflicted, []int{0, 2, 4})
	for name, want := range map[string]string{"a": "first", "b": "x", "c": "second", "d": "x", "e": ""} {
		row, _ := s.read(name)
		equal(s, "holder of "+name, row.Record.Holder, want)
	}
}

func oneWriterWins(s *subject) {
	for version := range int64(3) {
		var winners [2]atomic.Int32
		var wg sync.WaitGroup
		for i := range 6 {
			// Opposite orders would deadlock a store that waited for locks.
			writes := []rules.Write{s.grant(fmt.Sprint(i%2), "w", version), s.grant(fmt.Sprint(1-i%2), "w", version)}
			wg.Go(func() {
				_, snap := s.read("")
				landed, err := s.store.Swap(s.Context(), rules.Swap{DecidedAt: snap.Clock, Writes: writes})
				for k := range writes {
					if err == nil && landed[k] {
						winners[(i+k)%2].Add(1)
					}
				}
			})
		}
		wg.Wait()
		equal(s, "winners", [2]int32{winners[0].Load(), winners[1].Load()}, [2]int32{1, 1})
	}
}

func expiryBoundsAWrite(s *subject) {
	s.swap(s.grant("a", "h", 0))
	w := s.grant("a", "h", 1)
	w.LiveUntil = w.Record.WrittenAt
	equal(s, "landed at the expiry", s.lands(w), false)
	w.LiveUntil = w.LiveUntil.Add(time.Hour)
	equal(s, "landed before the expiry", s.lands(w), true)
}

func decisionsGoStale(s *subject) {
	for _, offset := range []time.Duration{-rules.MaxSwapDelay, time.Hour} {
		w := s.grant("a", "h", 0)
		equal(s, fmt.Sprint("conflicted at ", offset), s.try(rules.Swap{DecidedAt: w.Record.WrittenAt.Add(offset), Writes: []rules.Write{w}}), []int{0})
	}
	row, _ := s.read("a")
	equal(s, "version", row.Record.Version, 0)
}

func historyIsARing(s *subject) {
	end := func(version int64, from, to int) rules.Write {
		w := s.grant("a", "h", version)
		for n := from; n <= to; n++ {
			w.History = append(w.History, rules.HistoryEntry{Position: n % rules.HistoryKept, Term: &rules.Ended{Epoch: int64(n), Holder: "h", Outcome: rules.Expired}})
		}
		return w
	}
	epochs := func(limit int) (epochs []int64) {
		for _, t := range s.history("a", limit) {
			epochs = append(epochs, t.Epoch)
		}
		return epochs
	}
	s.swap(end(0, 1, 100))
	s.swap(end(1, 101, 102))
	s.swap(end(1, 103, 103))
	equal(s, "newest", epochs(3), []int64{102, 101, 100})
	equal(s, "oldest", epochs(1000)[98:], []int64{4, 3})

	drop := s.grant("a", "h", 1)
	drop.DropHistory = true
	s.swap(drop)
	equal(s, "after a lost drop", len(epochs(1000)), 100)
	drop.OldVersion = 2
	s.swap(drop)
	equal(s, "after a drop", len(epochs(1000)), 0)
}

func scansPage(s *subject) {
	var writes []rules.Write
	for _, name := range []string{"é", "b", "B", "a/2", "a/1", "hidden", "lapsed", "failed", "job"} {
		w := s.grant(name, "h", 0)
		switch r := w.Record; name {
		case "hidden":
			r.Hidden = true
		case "failed":
			r.Previous = &rules.Ended{Outcome: rules.Failed, EndedAt: r.WrittenAt}
		case "job":
			r.Schedule = "@daily"
		case "é":
			r.Retain = time.Hour
		case "lapsed":
			r.ExpiresAt = r.WrittenAt
		}
		writes = append(writes, w)
	}
	equal(s, "conflicts", len(s.swap(writes...)), 0)

	for _, c := range []struct {
		scan lease.Scan
		want []string
	}{
		{lease.Scan{To: "ÿ", Limit: 100}, []string{"B", "a/1", "a/2", "b", "failed", "job", "lapsed", "é"}},
		{lease.Scan{From: "a/1", To: "b", Limit: 100}, []string{"a/1", "a/2"}},
		{lease.Scan{From: "b", To: "ÿ", Limit: 3}, []string{"b", "failed", "job"}},
		{lease.Scan{To: "ÿ", Live: new(false), Limit: 100}, []string{"lapsed"}},
		{lease.Scan{From: "j", To: "ÿ", Live: new(true), Limit: 100}, []string{"job", "é"}},
		{lease.Scan{From: "c", To: "ÿ", Subset: lease.Lasting, Limit: 100}, []string{"failed", "lapsed"}},
		{lease.Scan{To: "ÿ", Subset: lease.Scheduled, Limit: 100}, []string{"job"}},
		{lease.Scan{To: "ÿ", Subset: lease.Troubled, Limit: 100}, []string{"failed", "job"}}, // a run may come to block a tick,
		{lease.Scan{To: "ÿ", Subset: lease.Troubled | lease.Scheduled, Limit: 100}, []string{"job"}},
	} {
		c.scan.From, c.scan.To = s.prefix+c.scan.From, s.prefix+c.scan.To
		page, err := s.store.Scan(s.Context(), c.scan)
		s.must(err)
		var names []string
		for _, r := range page.Records {
			names = append(names, r.Name[len(s.prefix):])
		}
		equal(s, fmt.Sprintf("%+v", c.scan), names, c.want)
	}
}

func recoveryRaisesTheFloor(s *subject) {
	done, err := s.store.Recover(s.Context(), time.Minute, true)
	s.must(err)
	_, before := s.read("a")
	equal(s, "an unmoved database", fmt.Sprint(done, before.HistoryLost, before.Era), fmt.Sprint(false, false, rules.Era{}))

	_, err = s.store.Recover(s.Context(), time.Minute, false)
	s.must(err)
	_, first := s.read("a")
	if first.Era.Floor < before.Clock.UnixMicro() || first.Era.GraceUntil.Before(before.Clock.Add(time.Minute)) {
		s.Fatalf("era %+v after a recovery at %v", first.Era, before.Clock)
	}
	equal(s, "conflicted under the old floor", s.try(rules.Swap{DecidedAt: first.Clock, Writes: []rules.Write{s.grant("a", "h", 0)}}), []int{0})

	equal(s, "the recovery and its grace", []any{first.Era.Recovery, first.Era.GraceUntil.Sub(first.Era.RecoveredAt)}, []any{first.Era.Floor, time.Minute})

	_, err = s.store.Recover(s.Context(), time.Second, false)
	s.must(err)
	_, second := s.read("a")
	equal(s, "the grace after a shorter one", second.Era.GraceUntil, first.Era.GraceUntil)
	if floor := second.Era.Floor; floor <= first.Era.Floor || floor > second.Clock.UnixMicro() && first.Era.Floor < first.Clock.UnixMicro() {
		s.Fatalf("the floor went from %d to %d by %d", first.Era.Floor, floor, second.Clock.UnixMicro())
	}

	_, err = s.store.Recover(s.Context(), 0, false)
	s.must(err)
	_, third := s.read("a")
	equal(s, "the end of the grace after an operator gave none", third.Era.GraceUntil, third.Era.RecoveredAt)
}
