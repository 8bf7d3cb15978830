package batch

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesvc/leasesvc/lease/rules"
)

func TestACallDoesNotPayForTheConflictsBeforeItCame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &backlog{name: "a"}
		conflict := func(calls ...*Call) []*Call {
			it := Item{Name: l.name, Calls: calls, backlog: l}
			left, _ := it.settle(Outcome{Conflicted: true}, func() time.Duration { return 0 })
			return left
		}
		early := NewCall(t.Context(), l.name, rules.Get{}, Ordinary)
		conflict(early)
		time.Sleep(conflictLimit)

		late := NewCall(t.Context(), l.name, rules.Get{}, Ordinary)
		if conflict(early, late); early.Err == nil || late.Err != nil {
			t.Fatalf("the early call got %v and the late one %v; only the first should fail", early.Err, late.Err)
		}
		time.Sleep(conflictLimit)
		if left := conflict(late); len(left) > 0 {
			t.Error("the late call has had its time, and goes on")
		}
	})
}
