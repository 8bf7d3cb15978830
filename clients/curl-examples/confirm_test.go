//go:build unix

package examples

import (
	"net/http"
	"net/url"
	"path"
	"sync/atomic"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

func TestATickIsTakenOverFromARivalThatNeverHeardItsGrant(t *testing.T) { // G5
	s := newShell(t)
	if _, err := s.api.Acquire(t.Context(), name, leasesvc.Options{Schedule: "@yearly", ConfirmWithin: 2 * time.Second}); err != nil {
		t.Fatal(err)
	}
	if got := s.start("once-per-tick.sh", "@yearly", "echo", "ran").want(0, ""); got != "ran\n" {
		t.Errorf("the job printed %q", got)
	}
}

func TestAGrantThatLapsesBeforeItIsConfirmedIsSoughtAgain(t *testing.T) { // G5
	var renewals atomic.Int32
	s := newShell(t).with("TTL=60")
	s = s.behind(func(r *http.Request, _ url.Values) {
		if path.Base(r.URL.Path) == "renew" && renewals.Add(1) == 1 {
			s.until(func(l leasesvc.Lease) bool { return l.State == leasesvc.StateFree })
		}
	})
	if got := s.start("once-per-tick.sh", "@yearly", "printenv", "LEASE_EPOCH").want(0, ""); got != "2\n" {
		t.Errorf("the job ran under epoch %q", got)
	}
}

func TestARepeatedAcquireSaysHowLongAgoTheTickWasAskedFor(t *testing.T) { // G5
	var acquires atomic.Int32
	s := newShell(t).behind(func(r *http.Request, form url.Values) {
		if path.Base(r.URL.Path) != "acquire" {
			return
		}
		first := acquires.Add(1) == 1
		if ago := form.Get("asked_ago"); ago == "" || (ago == "0") != first {
			t.Errorf("acquire %d has asked_ago=%q", acquires.Load(), ago)
		}
		if first {
			panic(http.ErrAbortHandler)
		}
	})
	if got := s.start("once-per-tick.sh", "@yearly", "echo", "ran").want(0, ""); got != "ran\n" {
		t.Errorf("the job printed %q", got)
	}
}
