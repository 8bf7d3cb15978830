package batch

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesvc/leasesvc/lease/internal/fault"
	"github.com/leasesvc/leasesvc/lease/rules"
)

func TestARenewalWaitsForAFifthOfASlowCommitAtMost(t *testing.T) {
	for _, commit := range []time.Duration{800 * time.Millisecond, 2 * time.Second, 5 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			scope := fault.NewScope(nil)
			defer scope.Close()
			b := New(Config{Scope: scope, Slack: func() time.Duration { return 2 * commit }})
			b.Round = func(items []*Item) {
				time.Sleep(commit)
				for _, it := range items {
					b.Finish(it, Outcome{Answered: len(it.Calls)})
				}
			}
			for i := range 200 {
				scope.Go(func() {
					c, began := NewCall(t.Context(), fmt.Sprint(i), &rules.Renew{}, Urgent), time.Now()
					b.Submit(c)
					if _, err := c.Await(); err != nil || time.Since(began) > commit+commit/5 {
						t.Errorf("with commits of %v, renewal %d took %v: %v", commit, i, time.Since(began), err)
					}
				})
				time.Sleep(commit / 47)
			}
		})
	}
}
