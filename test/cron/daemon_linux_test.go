package cron

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
)

// crontab writes a file whose jobs run in the site's folder, with SCHEDULE replaced.
func (s *site) crontab(schedule, content string) string {
	return s.write("jobs", "CRON_TZ=UTC\nHOME="+s.dir+"\n"+strings.ReplaceAll(content, "SCHEDULE", schedule))
}

func TestThreeHostsRunAWholeLineOnceAndLogIt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	near := s.nearTick(2 * time.Second)
	file := s.crontab(near.schedule, `# lease: dump
SCHEDULE echo data | cat > dump && echo once >> count; printf 'out\tput\033[2J\n'; printf 'no newline' >&2; exit 3
# lease: none
SCHEDULE echo on each host
@reboot echo booted >> boots
SHELL=/nonexistent
# lease: broken
SCHEDULE true
`)
	hosts := []*process{}
	for range 3 {
		hosts = append(hosts, s.start(nil, s.cronRun(near.url, file)...))
	}
	if ended := s.untilEnded("g/dump", 1); ended.Outcome != "failed" || *ended.ExitCode != 3 || !ended.Tick.Equal(near.tick) {
		t.Errorf("the history has %+v", ended)
	}
	s.until("the kept output", func() bool {
		output, _ := s.admin.Output(t.Context(), "g/dump", 1)
		return strings.Contains(output.Text, "out\tput")
	})
	var logs string
	s.until("the end in a log", func() bool {
		logs = hosts[0].log() + hosts[1].log() + hosts[2].log()
		return strings.Contains(logs, "msg=failed job=g/dump") && strings.Contains(logs, "msg=ended job=g/echo-")
	})
	s.until("the boots", func() bool { return s.read("boots") == "booted\nbooted\nbooted\n" })
	s.untilDeclared("g/broken")
	for _, host := range hosts {
		host.stop()
	}
	if got := s.read("dump") + s.read("count"); got != "data\nonce\n" {
		t.Errorf("the job wrote %q", got)
	}
	logs = hosts[0].log() + hosts[1].log() + hosts[2].log()
	wantAll(t, logs, "MAILTO is not honoured", "g/dump: out\tput\\x1b[2J\n", "g/dump: no newline\n", "exit_code=3", "lacks the job's SHELL", `msg="not started" job=g/broken`)
	if started := strings.Count(logs, "msg=started job=g/dump tick="+near.tick.Format(time.RFC3339)+" epoch=1 attempt=1"); started != 1 {
		t.Errorf("%d hosts logged the start", started)
	}
	if broken := must(s.admin.Get(t.Context(), "g/broken")); broken.Epoch != 0 {
		t.Errorf("a host that lacks the shell took the tick: %+v", broken)
	}
}

func TestTheKeyStaysWithTheDaemonAndTheCrontabsVariablesWithTheJob(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	near := s.nearTick(time.Second)
	const look = "(env; cat /proc/[0-9]*/cmdline; echo end) > "
	file := s.crontab(near.schedule, `LEASESVC_URL=no-address
LEASESVC_CA_FILE=/nonexistent
TZ=Not/AZone
LEASE_NAME=forged
LEASE_CHECKPOINT=forged
# lease: leased
SCHEDULE `+look+`leased
@reboot `+look+"unleased\n")
	env := []string{"LEASESVC_URL=" + near.url, "LEASESVC_API_KEY=" + s.key, "LEASESVC_DATABASE=hunter2", "FROM_CONTAINER=yes", "SHELL=/bin/zsh"}
	daemon := s.start(env, inContainer(testbin.Path(t), "cron", "run", "g", file)...)
	for _, name := range []string{"leased", "unleased"} {
		s.until(name, func() bool { return strings.HasSuffix(s.read(name), "end\n") })
		wantAll(t, s.read(name), "LEASESVC_URL=no-address\n", "TZ=Not/AZone\n", "FROM_CONTAINER=yes\n", "SHELL=/bin/sh\n")
		wantNone(t, s.read(name), s.key, "hunter2", "LEASESVC_CRONTAB")
	}
	wantAll(t, s.read("leased"), "LEASE_NAME=g/leased\n", "LEASE_CHECKPOINT=\n", "LEASE_EPOCH=1\n", "LEASE_TICK="+near.tick.Format(time.RFC3339), "leasesvc\x00run\x00g/leased")
	wantAll(t, daemon.log(), "LEASESVC_ variables do not apply")
	wantNone(t, daemon.log(), s.key)
}

func TestARetriedJobRunsAgainWithTheSameTick(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	near := s.nearTick(time.Second)
	daemon := s.start(nil, s.cronRun(near.url, s.crontab(near.schedule, "# lease: job\nSCHEDULE echo $LEASE_TICK >> ticks; test $LEASE_ATTEMPT = 2"))...)
	failed := s.untilEnded("g/job", 1)
	daemon.untilLogged("msg=failed")
	must(s.admin.Retry(t.Context(), "g/job", failed.Epoch))
	s.check(daemon.cmd.Process.Signal(syscall.SIGHUP)) // saves the wait for the next poll
	again := s.untilEnded("g/job", 2)
	if want := strings.Repeat(near.tick.Format(time.RFC3339)+"\n", 2); s.read("ticks") != want || failed.Outcome != "failed" || again.Outcome != "released" {
		t.Errorf("the job saw the ticks %q, and ended as %s and then %s", s.read("ticks"), failed.Outcome, again.Outcome)
	}
}

func TestAPausedJobIsSkipped(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	near := s.nearTick(time.Second)
	must(s.admin.Expect(t.Context(), "g/job", leasesvc.ExpectOptions{Schedule: near.schedule}))
	must(s.admin.Pause(t.Context(), "g/job", leasesvc.PauseOptions{}))
	daemon := s.start(nil, s.cronRun(near.url, s.crontab(near.schedule, "# lease: job --skip-exit-code 3\nSCHEDULE true"), "--verbose")...)
	daemon.untilLogged("msg=skipped job=g/job")
	wantNone(t, daemon.log(), "msg=started", "level=ERROR")
}

func TestItReloadsASwappedLinkAndOnHUPWhileAJobRunsOn(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	near := s.nearTick(time.Second)
	// As Kubernetes updates a ConfigMap.
	publish := func(version, content string) {
		s.write(version+"/crontab", "CRON_TZ=UTC\nHOME="+s.dir+"\n"+content)
		s.check(os.Symlink(version, filepath.Join(s.dir, "next")))
		s.check(os.Rename(filepath.Join(s.dir, "next"), filepath.Join(s.dir, "data")))
	}
	publish("1", "# lease: long\n"+near.schedule+" echo > began; until [ -e go ]; do sleep 0.1; done")
	s.check(os.Symlink("data/crontab", filepath.Join(s.dir, "jobs")))
	daemon := s.start(nil, s.cronRun(near.url, filepath.Join(s.dir, "jobs"))...)
	s.untilLine("began")
	s.untilDeclared("g/long")

	publish("2", "61 * * * * true")
	daemon.untilLogged(`old one stays in force" error="line 3: minute`)
	publish("3", "# lease: new\n@yearly true")
	s.until("the retirement", func() bool { return must(s.admin.Get(t.Context(), "g/long")).Expect == nil })
	s.check(daemon.cmd.Process.Signal(syscall.SIGHUP))
	s.until("a third load", func() bool { return strings.Count(daemon.log(), "loaded the crontab") == 3 })
	s.untilDeclared("g/new")
	s.write("go", "")
	if ended := s.untilEnded("g/long", 1); ended.Outcome != "released" {
		t.Errorf("the running job ended as %+v", ended)
	}
}

func TestJobsDieWithAKilledDaemon(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	near := s.nearTick(time.Second)
	daemon := s.start(nil, s.cronRun(near.url, s.crontab(near.schedule, `# lease: job
SCHEDULE setsid sleep 200 & echo $! > leased; wait
@reboot echo $$ > unleased; exec sleep 200`))...)
	pids := []string{s.untilLine("leased"), s.untilLine("unleased")}
	daemon.kill()
	for _, pid := range pids {
		s.until("the end of a job", func() bool {
			status, err := os.ReadFile("/proc/" + pid + "/status")
			return err != nil || strings.Contains(string(status), "zombie")
		})
	}
	if ended := s.untilEnded("g/job", 1); ended.Outcome != "failed" {
		t.Errorf("the term ended as %+v", ended)
	}
}

func TestAsPID1ItRunsJobsAsTheirUsersReapsOrphansAndStopsGracefully(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	near := s.nearTick(time.Second)
	daemon := s.start(nil, inContainer(s.cronRun(near.url, s.crontab(near.schedule, `# lease: user
SCHEDULE nobody echo $(id -un) $(id -G) $LOGNAME > /dev/stdout; cat key /proc/$PPID/environ /proc/1/environ
# lease: tidy --grace 100s
SCHEDULE root trap 'sleep 0.5; echo > tidied; exit' TERM; sh -c 'echo > tidy; exec sleep 200' & wait
# lease: stubborn --grace 1s
SCHEDULE root trap '' TERM; echo > stubborn; sleep 200
@reboot root (trap 'sleep 2; echo > unleased-tidied; exit' TERM; sh -c 'echo > unleased; exec sleep 200' & wait) >> log 2>&1; true
@reboot root sh -c 'sleep 0.2 & echo $! > orphan'; while [ -e /proc/$(cat orphan) ]; do sleep 0.1; done; echo > reaped
`), "--system", "--drain", "0")...)...)
	daemon.untilLogged("msg=failed job=g/user")
	wantAll(t, daemon.log(), "g/user: nobody 65534 nobody\n")
	if denied := strings.Count(daemon.log(), "Permission denied"); denied != 3 {
		t.Errorf("the job was kept from %d of the 3 places that hold the key", denied)
	}
	for _, name := range []string{"reaped", "tidy", "stubborn", "unleased"} {
		s.untilLine(name)
	}

	// The process that we started is unshare, and the daemon is its only child.
	child := must(os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", daemon.cmd.Process.Pid)))
	s.check(syscall.Kill(must(strconv.Atoi(strings.TrimSpace(string(child)))), syscall.SIGTERM))
	daemon.wantExit(0)
	if s.read("tidied") == "" || s.read("unleased-tidied") == "" {
		t.Error("a job had no time to tidy up")
	}
	if ended := s.untilEnded("g/stubborn", 1); ended.ExitCode == nil || *ended.ExitCode != 137 {
		t.Errorf("the job that ignored TERM ended as %+v", ended)
	}
}

func TestAJobThatSurvivesKillIsReportedAndKeepsItsLease(t *testing.T) { // G6
	t.Parallel()
	s := newSite(t)
	near := s.nearTick(time.Second)
	file := s.crontab(near.schedule, "# lease: job --max-runtime 2s --grace 0\nSCHEDULE nobody until [ -e go ]; do sleep 0.1; done")
	daemon := s.start(nil, inContainer(append([]string{"setpriv", "--bounding-set=-kill"}, s.cronRun(near.url, file, "--system")...)...)...)
	daemon.untilLogged("survived KILL")
	if state := must(s.admin.Get(t.Context(), "g/job")).State; state != leasesvc.StateHeld {
		t.Errorf("the lease is %s", state)
	}
	s.write("go", "")
	s.untilEnded("g/job", 1)
}

func TestItRefusesAtStartWhatItCannotRun(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, c := range []struct {
		before     []string
		line, want string
	}{
		{nil, "@daily no-such-user true", "line 4: user: unknown user no-such-user"},
		{[]string{"setpriv", "--bounding-set=-setuid"}, "@daily nobody true", "line 4: cannot become the user nobody"},
		{nil, "# lease: --health-cmd true\n@daily nobody true", "line 5: --health-cmd would run as the daemon's user"},
		{nil, "@daily root echo $(date +%F)", "line 4: the command ends"},
	} {
		file := s.crontab("", "@reboot root echo > ran\n"+c.line)
		daemon := s.start(nil, inContainer(append(c.before, s.cronRun(s.url, file, "--system")...)...)...)
		daemon.wantExit(64)
		wantAll(t, daemon.log(), c.want)
	}
	if s.read("ran") != "" {
		t.Error("a job of a refused file ran")
	}
}

func TestItReadsAPipe(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	near := s.nearTick(time.Second)
	file := s.crontab(near.schedule, "# lease: job\nSCHEDULE echo hello")
	daemon := s.start(nil, append([]string{"sh", "-c", `exec "$@" < "$0"`, file}, s.cronRun(near.url, "-")...)...)
	daemon.untilLogged("msg=ended job=g/job")
	wantAll(t, daemon.log(), "g/job: hello\n")
	if ended := s.untilEnded("g/job", 1); ended.Outcome != "released" || !ended.Tick.Equal(near.tick) {
		t.Errorf("the term ended as %+v", ended)
	}
}
