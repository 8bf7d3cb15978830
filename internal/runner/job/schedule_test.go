package job

import (
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

func TestRetriesEndByTheNextTick(t *testing.T) {
	tick := time.Date(2031, 5, 6, 3, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		rule, schedule string
		named          time.Time
		late, want     time.Duration
	}{
		{rule: "no schedule", want: 5 * time.Minute},
		{rule: "a distant next tick", schedule: "0 3 * * *", want: 5 * time.Minute},
		{rule: "a near one", schedule: "*/2 * * * *", late: time.Second, want: 119 * time.Second},
		{rule: "a host that is early", schedule: "* * * * *", late: -5 * time.Second, want: 65 * time.Second},
		{rule: "a host that is late", schedule: "* * * * *", late: 35 * time.Second, want: 25 * time.Second},
		{rule: "a run by hand", schedule: "0 3 * * *", late: -time.Minute, want: time.Minute},
		{rule: "a named tick on a wrong clock", schedule: "* * * * *", named: tick, late: time.Hour, want: time.Minute},
	} {
		options := leasesvc.Options{Schedule: c.schedule, Tick: c.named, RetryFor: 5 * time.Minute}
		if got := retryLimit(options, tick.Add(c.late)); got != c.want {
			t.Errorf("%s: got %v, want %v", c.rule, got, c.want)
		}
	}
}

func TestAScheduledRunRenewsOftenEnoughToHearOfARevokeWithin10s(t *testing.T) {
	spec := Spec{Options: leasesvc.Options{Schedule: "@daily"}}
	spec.RideOutOutages(time.Now())
	if every := spec.Options.RenewEvery; every <= 0 || every > 5*time.Second {
		t.Errorf("it renews every %v", every)
	}
}
