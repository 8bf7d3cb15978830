package cron

import (
	"encoding/json"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
	"github.com/leasesvc/leasesvc/test/kit/testproxy"
)

// untilGo is a command that says it has begun, and then waits for the test.
const untilGo = "echo >> began; until [ -e go ]; do sleep 0.1; done; echo >> finished"

// command runs leasesvc as an admin.
func (s *site) command(args ...string) (output string, code int) {
	cmd := exec.Command(testbin.Path(s), args...)
	cmd.Env = []string{"LEASESVC_URL=" + s.url, "LEASESVC_API_KEY=" + s.adminKey}
	printed, _ := cmd.CombinedOutput()
	return string(printed), cmd.ProcessState.ExitCode()
}

func (s *site) wantEnded(name string, outcome string) leasesvc.EndedTerm {
	s.Helper()
	ended := s.untilEnded(name, 1)
	if ended.Outcome != outcome {
		s.Errorf("%s ended as %+v, want %s", name, ended, outcome)
	}
	return ended
}

func (p *process) signal(sig os.Signal) { p.check(p.cmd.Process.Signal(sig)) }

func TestTERMWaitsForTheRunningJobAndItsBackgroundWork(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	near := s.nearTick(time.Second)
	file := s.crontab(near.schedule, "# lease: job --attempts 2\nSCHEDULE ("+untilGo+") &> /dev/null")
	first := s.start(nil, s.cronRun(near.url, file)...)
	s.untilLine("began")
	first.signal(syscall.SIGTERM)
	first.untilLogged("waiting_for=g/job")
	s.until("the host to show as draining", func() bool {
		hosts, _ := s.command("cron", "hosts", "g")
		return strings.Contains(hosts, "draining")
	})
	s.write("go", "")
	first.wantExit(0)
	if s.wantEnded("g/job", "released"); s.read("began")+s.read("finished") != "\n\n" {
		t.Errorf("the job began %q and finished %q", s.read("began"), s.read("finished"))
	}
}

func TestADrainingHostGivesUpAJobThatIsWaiting(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	near := s.nearTick(time.Second)
	must(s.admin.Acquire(t.Context(), "g/job", leasesvc.Options{TTL: time.Hour}))
	daemon := s.start(nil, s.cronRun(near.url, s.crontab(near.schedule, "# lease: job --wait 1h\nSCHEDULE true"))...)
	s.until("the job to queue", func() bool { return len(must(s.admin.Get(t.Context(), "g/job")).Candidates) == 1 })
	daemon.stop()
	wantNone(t, daemon.log(), "level=ERROR", "msg=started")
}

func TestASecondSignalOrTheEndOfDrainStopsTheJob(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"signal": nil, "limit": {"--drain", "1s"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			near := s.nearTick(time.Second)
			daemon := s.start(nil, s.cronRun(near.url, s.crontab(near.schedule, "# lease: job\nSCHEDULE trap 'exit 1' TERM; "+untilGo), flags...)...)
			s.untilLine("began")
			daemon.signal(syscall.SIGINT)
			if daemon.untilLogged("draining"); flags == nil {
				daemon.signal(syscall.SIGTERM)
			}
			daemon.wantExit(0)
			if ended := s.wantEnded("g/job", "failed"); *ended.ExitCode != 143 {
				t.Errorf("nothing shows that it was cut short: %+v", ended)
			}
		})
	}
}

func TestATickThatPassesBetweenTwoDaemonsIsCaughtUp(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// The tick must be a real one, and far enough off for the first daemon to come and go.
	tick := time.Now().Add(20 * time.Second).UTC().Truncate(time.Minute).Add(time.Minute)
	file := s.crontab(tick.Format("4 15 * * *"), "# lease: job\nSCHEDULE echo $LEASE_TICK >> ticks\n# lease: never --catch-up 0\nSCHEDULE true")
	first := s.start(nil, s.cronRun(s.url, file)...)
	s.untilDeclared("g/job")
	first.stop()
	time.Sleep(time.Until(tick) + time.Second)
	hosts := []*process{s.start(nil, s.cronRun(s.url, file)...), s.start(nil, s.cronRun(s.url, file)...)}
	s.wantEnded("g/job", "released")
	for _, host := range hosts {
		host.stop()
	}
	if never := must(s.admin.Get(t.Context(), "g/never")); s.read("ticks") != tick.Format(time.RFC3339)+"\n" || never.Epoch != 0 {
		t.Errorf("the job saw %q, and the other is %+v", s.read("ticks"), never)
	}
}

func TestARunningJobOutlivesAnOutageThatOutlastsAPlainTTL(t *testing.T) {
	t.Parallel()
	database := must(url.Parse(testdb.URL(t)))
	link := testproxy.New(t, database.Host)
	database.Host = link.Addr()
	s := newSiteOn(t, database.String())
	near := s.nearTick(time.Second)
	daemon := s.start(nil, s.cronRun(near.url, s.crontab(near.schedule, "# lease: job\nSCHEDULE "+untilGo))...)
	s.untilLine("began")
	link.Cut()
	time.Sleep(35 * time.Second)
	daemon.untilLogged("cannot report")
	s.write("go", "")
	s.untilLine("finished")
	link.Heal()
	s.wantEnded("g/job", "released")
}

func TestOfTwoVersionsOnlyTheCurrentRunsTheEditedLine(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	began, near := time.Now(), s.nearTick(10*time.Second)
	version := func(name string) string {
		return s.write(name, "CRON_TZ=UTC\nHOME="+s.dir+"\n# lease: "+name+"\n"+near.schedule+" echo "+name+" >> ran\n")
	}
	old := s.start(nil, s.cronRun(near.url, version("old"), "--verbose")...)
	s.untilDeclared("g/old")
	newer := s.start(nil, s.cronRun(near.url, version("new"))...)
	s.wantEnded("g/new", "released")
	if old.untilLogged("msg=skipped job=g/old"); s.read("ran") != "new\n" {
		t.Errorf("these ran: %q", s.read("ran"))
	}
	s.start(nil, s.cronRun(near.url, s.write("typo", "61 * * * * true"))...).wantExit(64)

	var group leasesvc.Group
	printed, _ := s.command("cron", "hosts", "g", "--json")
	if s.check(json.Unmarshal([]byte(printed), &group)); len(group.Hosts) != 3 || strings.Count(printed, `"current":true`) != 1 {
		t.Errorf("the hosts are %s", printed)
	}
	for _, host := range group.Hosts {
		if host.SeenAt.Before(began) {
			t.Errorf("a host was last seen at %v", host.SeenAt)
		}
	}
	attention, _ := s.command("ls", "--attention")
	status, _ := s.command("status", "g/new")
	wantAll(t, printed+attention+status, "will not load: line 1: minute", "free,crontab", "line 4: echo")
	wantNone(t, status, ">> ran")

	newer.stop()
	s.untilDeclared("g/old") // the rollback has ended
}

func TestTriggerRunsAJobOnceWithItsOwnEnvironment(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	file := s.crontab("", "WHO=crontab\n# lease: job --attempts 2 --timezone Asia/Tokyo\n@yearly echo \"$WHO $LEASE_TICK.\"; "+untilGo)
	hosts := []*process{s.start(nil, s.cronRun(s.url, file)...), s.start(nil, s.cronRun(s.url, file)...)}
	s.untilDeclared("g/job")
	trigger := func() {
		if printed, code := s.command("trigger", "g/job"); code != 0 {
			t.Fatal(printed)
		}
	}
	trigger()
	follower := s.start(nil, testbin.Path(t), "logs", "g/job", "--follow", "--url", s.url, "--api-key-file", s.keyFile)
	follower.untilLogged("crontab .\n")
	trigger()
	s.write("go", "")
	follower.wantExit(0)
	ended := s.wantEnded("g/job", "released")
	for _, host := range hosts {
		host.stop()
	}
	if lease := must(s.admin.Get(t.Context(), "g/job")); !ended.Triggered || lease.Epoch != ended.Epoch || lease.TriggerWaiting || s.read("began") != "\n" {
		t.Errorf("the lease is %+v", lease)
	}
	refusal, code := s.command("trigger", "g/job")
	if wantAll(t, refusal, "No live host"); code != 1 {
		t.Errorf("with no host, trigger exited %d", code)
	}
}

func TestTriggerRunsAJobAsItsLinesUser(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	daemon := s.start(nil, inContainer(s.cronRun(s.url, s.crontab("", "# lease: job\n@yearly nobody id -un"), "--system")...)...)
	s.untilDeclared("g/job")
	s.command("trigger", "g/job")
	daemon.untilLogged("g/job: nobody\n")
}

func TestJobsThatNameOneLockTakeTurns(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	near := s.nearTick(time.Second)
	const job = " --lock g/db\nSCHEDULE mkdir inside && { " + untilGo + "; rmdir inside; }\n"
	s.start(nil, s.cronRun(near.url, s.crontab(near.schedule, "# lease: a"+job+"# lease: b"+job))...)
	s.untilLine("began")
	s.until("the other job to queue", func() bool { return len(must(s.admin.Get(t.Context(), "g/db")).Candidates) == 1 })
	s.write("go", "")
	s.wantEnded("g/a", "released")
	s.wantEnded("g/b", "released")
}

func TestLogsForCollectors(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	file := s.crontab("", `@reboot printf '{"a":\t"\033"}\n'; printf half >&2`)
	raw := s.start(nil, s.cronRun(s.url, file, "--log-format", "json", "--raw-output")...)
	wrapped := s.start(nil, s.cronRun(s.url, file, "--log-format", "json")...)
	for _, daemon := range []*process{raw, wrapped} {
		daemon.untilLogged(`"msg":"ended"`)
		daemon.stop()
	}
	wantAll(t, "\n"+raw.log(), "\n{\"a\":\t\"\033\"}\n", "\nhalf\n")
	wantAll(t, wrapped.log(), `"text":"half"`)
	for line := range strings.Lines(wrapped.log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("this is no JSON: %q", line)
		}
	}
}
