package storetest

import (
	"time"

	"github.com/leasesvc/leasesvc/lease/rules"
)

func writesFollow(s *subject) {
	following := func(name string, version int64) rules.Write {
		w := s.grant(name, "follower", version)
		w.Follows = true
		return w
	}
	equal(s, "lost at first", len(s.swap(s.grant("a", "h", 0), following("a0", 0), s.grant("b", "h", 0)).Lost), 0)

	renewal := s.grant("b", "h", 1)
	renewal.Claim, renewal.ExpiryOnly = nil, true
	landing := s.swap(s.grant("c", "h", 0), s.grant("a", "h", 7), following("a0", 1), renewal, following("b0", 0), s.grant("d", "h", 0), following("c", 0))
	equal(s, "lost", landing.Lost, []int{1, 2, 6})
	for name, want := range map[string]int64{"a0": 1, "b": 2, "b0": 1, "c": 1, "d": 1} {
		row, _ := s.read(name)
		equal(s, "version of "+name, row.Record.Version, want)
	}
}

func chosenClaimsPass(s *subject) {
	second := s.join("second", 0)
	second.Candidate.Preempt, second.Candidate.Slots = true, 7
	s.sync("1", 1, rules.QueueSync{Joins: []rules.Join{s.join("first", 0), second, s.join("withdrawn", 0)}})
	queues, err := s.store.Queues(s.Context(), []string{s.prefix + "q"})
	s.must(err)
	second.Candidate.LapsesAt = queues[0][1].LapsesAt
	equal(s, "the candidate", queues[0][1], second.Candidate)
	_, err = s.store.Withdraw(s.Context(), s.prefix+"q", proof("withdrawn"))
	s.must(err)

	for holder, want := range map[string]bool{"stranger": false, "withdrawn": false, "second": true} {
		w := s.grant("for "+holder, holder, 0)
		w.Claim.Queued, w.Claim.Chosen, w.Claim.Queue = true, true, s.prefix+"q"
		equal(s, "landed for "+holder, s.lands(w), want)
	}
	equal(s, "queue", s.queue(), "first")
}

func deletionsRaiseThePruned(s *subject) {
	first := s.grant("a", "h", 0)
	first.Record.Epoch = 40
	first.History = []rules.HistoryEntry{{Term: &rules.Ended{Epoch: 39, Holder: "h", Outcome: rules.Released}}}
	s.swap(first)
	deletion := rules.Write{Record: first.Record, OldVersion: 2, Delete: true, Remark: true, DropHistory: true}
	equal(s, "deleted at another version", s.lands(deletion), false)
	deletion.OldVersion = 1
	equal(s, "deleted", s.lands(deletion), true)

	row, snap := s.read("a")
	terms, err := s.store.History(s.Context(), "a", 10)
	s.must(err)
	equal(s, "version, history and pruned", []int64{row.Record.Version, int64(len(terms)), snap.Era.Pruned}, []int64{0, 0, 40})
	equal(s, "moved", snap.Moved, false)

	for {
		stale := s.grant("a", "h", 0)
		landing, err := s.store.Swap(s.Context(), rules.Swap{DecidedAt: stale.Record.WrittenAt, Writes: []rules.Write{stale}})
		s.must(err)
		equal(s, "lost, having missed the deletion", landing.Lost, []int{0})
		if landing.Clock.Sub(stale.Record.WrittenAt) < time.Second {
			break
		}
	}
	s.swap(s.grant("a", "h", 0))
	row, _ = s.read("a")
	equal(s, "the new row's version", row.Record.Version, 41)
	equal(s, "landed from a memory of the old row", s.lands(s.grant("a", "h", 1)), false)
}

func renewalsPassRenewals(s *subject) {
	for change, want := range map[string]bool{"expiry": true, "value": false, "epoch": false, "expired": false} {
		s.swap(s.grant(change, "h", 0))
		remembered, _ := s.read(change)
		other := s.grant(change, "h", 1)
		other.Claim, other.Record.Epoch = nil, 1
		switch change {
		case "value":
			other.Record.Term.Value = "new"
		case "epoch":
			other.Record.Epoch = 2
		case "expired":
			other.Extend, other.Record.ExpiresAt = 0, other.Record.WrittenAt
		}
		s.swap(other)
		renewal := rules.Write{Record: remembered.Record, OldVersion: 1, Before: remembered.Record.ExpiresAt, Extend: time.Hour, ExpiryOnly: true}
		equal(s, "an exact renewal landed after a change of "+change, s.lands(renewal), false)
		renewal.AnyVersion = true
		equal(s, "landed after a change of "+change, s.lands(renewal), want)
		if after, snap := s.read(change); want {
			equal(s, "version, and whether it was extended", []any{after.Record.Version, after.Record.ExpiresAt.Sub(snap.Clock) > time.Minute}, []any{int64(3), true})
		}
	}
}
