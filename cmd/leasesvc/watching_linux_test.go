package main

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

func TestAnOperatorFindsAFailureReadsWhyAndRunsItAgain(t *testing.T) {
	r, _ := newRigAt(t, night)
	flags := append([]string{"--keep-output"}, nightly...)
	r.run([]string{"true"}, "--tick=2020-01-01T03:00:00Z").want(0)
	r.cli("logs", "job").want(1, "--keep-output")
	r.cli("run", "fine", "-c", "true").want(0)
	r.run(shScript("echo disk full >&2; exit 3"), flags...).want(3, "disk full")

	if got := r.cli("ls", "--attention").want(0); !strings.Contains(got, "free,failed") || strings.Contains(got, "fine") {
		t.Errorf("got\n%s", got)
	}
	r.cli("status", "job").wantLines(`Trouble +the last term failed`)
	r.cli("logs", "job", "--epoch=2").wantOutput("disk full\n")
	r.run([]string{"true"}, append(flags, "-v")...).want(0, "skipped", "it failed", "leasesvc retry")

	r.cli("retry", "job", "--epoch=1").want(1, "job")
	r.cli("retry", "job").wantLines(`Retry +the tick of 2031-05-06 03:00:00 UTC`)
	r.run(shScript("echo $LEASE_TICK $LEASE_ATTEMPT"), flags...).wantOutput("2031-05-06T03:00:00Z 2\n")
	r.cli("retry", "job").want(1, "succeeded")
	r.cli("ls", "--attention", "--json").wantOutput(`{"leases":[]}` + "\n")
}

func TestAnExpectedJobThatNeverStartsBecomesOverdue(t *testing.T) {
	r, setClock := newRigAt(t, night.Add(-time.Hour))
	r.cli("expect", "job").want(64, "--schedule, --held or --none")
	r.with("TZ=Asia/Tokyo").cli("expect", "job", "--schedule=0 12 * * ?", "--late=30m", "--failures=2", "--group=ops").wantLines(
		`Schedule +0 12 \* \* \* \(Asia/Tokyo\)`, `Expected +a run at each tick, at most 30m late; an alert after 2 failures in a row \(group ops\)`)
	r.cli("expect", "leader", "--held").wantLines(`Expected +a holder at all times, at most 2m late`)
	setClock(night.Add(time.Hour))
	r.cli("ls", "--attention").wantLines(`job +free,overdue `, `leader +free,overdue `)
	r.cli("status", "job").wantLines(`Trouble +no success since the tick of 2031-05-06 03:00:00 UTC`)
	r.cli("status", "leader").wantLines(`Trouble +it should have a holder`)
	r.cli("expect", "job", "--none").wantLines(`State +free$`)
}

func TestAPauseIsExplainedToWhoeverItRefuses(t *testing.T) {
	r := newKeyedRig(t)
	r = r.with("LEASESVC_API_KEY=" + r.createKey("ops", "--role=admin"))
	const tick = "--tick=2020-01-01T03:00:00Z"
	r.cli("pause", "job", "--create", "--for=7d", "--reason=moving").wantLines(`State +free,paused`, `Paused +until 2.*: moving \(key ops\)`)
	r.run([]string{"false"}, tick).want(0)
	r.run([]string{"false"}, tick, "-v").want(0, "skipped", "is paused until", "moving (key ops)")
	r.run([]string{"false"}, "-v").want(75, "skipped", "is paused until")
	r.cli("resume", "job").wantLines(`State +free$`)
	r.run([]string{"echo", "ran"}).wantOutput("ran\n")
}

func TestATickDatedInTheFutureIsALoudSkip(t *testing.T) {
	r, setClock := newRigAt(t, night.AddDate(0, 0, 3))
	r.run([]string{"true"}, nightly...).want(0)
	setClock(night)
	r.run([]string{"false"}, nightly...).want(0, "skipped", "dated in the future", "leasesvc recover")
	r.cli("status", "job").wantLines(`State +free,future`, `Trouble +.*leasesvc recover`)
	r.cli("status", "job", "--succeeded-within=25h").want(1, "in the future")
}

func TestHistoryKeepsEachRevocationWithItsAuthor(t *testing.T) {
	r := newKeyedRig(t)
	day, late := r.with("LEASESVC_API_KEY="+r.createKey("day", "--role=admin")), r.with("LEASESVC_API_KEY="+r.createKey("night", "--role=admin"))
	epoch := regexp.MustCompile(`"epoch":(\d+)`).FindStringSubmatch(day.cli("acquire", "job", "--ttl=5m", "--json").want(0))[1]
	day.cli("revoke", "job", "--reason=upgrade").want(0)
	late.cli("revoke", "job", "--epoch", epoch, "--force", "--reason=stuck").want(0)
	day.cli("history", "job").wantLines(epoch + ` .* revoked by force +- +upgrade \(key day\); forced: stuck \(key night\)$`)
}

func TestReleasingAJobsLeaseByHandIsNoSuccess(t *testing.T) {
	r := newRig(t)
	r.run([]string{"false"}, nightly...).want(1)
	for _, flags := range [][]string{nil, {"--exit-code=0"}} {
		secret := r.cli("acquire", "job", "-q").want(0)
		r.cli(append([]string{"release", "job", "--secret", secret}, flags...)...).want(0)
		if at := r.lease().LastSuccessAt; at.IsZero() != (flags == nil) {
			t.Errorf("with %q, the last success is %v", flags, at)
		}
	}
}

func TestAGrantThatIsNotConfirmedGivesItsAttemptBack(t *testing.T) {
	r := newRig(t)
	const tick = "--tick=2020-01-01T03:00:00Z"
	r.cli("acquire", "job", tick, "--ttl=1h", "--confirm-within=1").wantLines(`State +held,unconfirmed`)
	r.until("the grant lapses", func() bool { return r.lease().State == leasesvc.StateFree })
	r.run(shScript("echo $LEASE_ATTEMPT"), tick, "--confirm-within=20").wantOutput("1\n")
	if terms, err := r.api.History(context.Background(), "job", 0); err != nil || terms[len(terms)-1].Outcome != "unstarted" {
		t.Errorf("got %v, %v", terms, err)
	}
}
