package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
	"github.com/leasesvc/leasesvc/test/kit/testproc"
	"github.com/leasesvc/leasesvc/test/kit/witness"
)

func TestRunGivesTheCommandItsArgumentsStreamsAndTerm(t *testing.T) {
	r := newRig(t)
	r.run([]string{"printf", "[%s]", "a b", "", "$HOME", "*", "--ttl", "--", "\xff"}).wantOutput("[a b][][$HOME][*][--ttl][--][\xff]")
	r.shell(`echo piped | "$0" run job -- cat | tr a-z A-Z`).wantOutput("PIPED\n")
	r.run(shScript("echo its own >&2; exit 42")).want(42, "its own")

	facts := shScript(`echo "$LEASE_NAME,$LEASE_EPOCH,$LEASE_TICK,$LEASE_ATTEMPT,$LEASE_PREVIOUS"`)
	r.run(facts, "--tick", "2020-01-01 04:00:00+01:00").wantOutput("job,4,2020-01-01T03:00:00Z,1,failed\n")
	r.with("LEASE_TICK=stale", "LEASE_EPOCH=99").run(facts).wantOutput("job,5,,,released\n")
	r.run(shScript("kill -USR1 $$")).want(138)
	r.run(shScript(`trap '' TERM; kill 0`)).want(0) // it signals its own group, not ours
	r.wantOutcomes("released", "released", "failed (42)", "released", "released", "failed (138)", "released")
}

func TestRunWorksInAnEmptyEnvironment(t *testing.T) {
	r := newRig(t)
	r.env = []string{}
	r.run([]string{"env"}, "--url", r.server.URL, "--schedule", "* * * * *", "--tick", "2020-01-01T03:00:00Z").wantOutput(
		"LEASE_NAME=job\nLEASE_EPOCH=1\nLEASE_TICK=2020-01-01T03:00:00Z\nLEASE_ATTEMPT=1\nLEASE_PREVIOUS=\nLEASE_SLOT=\nLEASE_CHECKPOINT=\nLEASE_CHECKPOINT_FILE=\n")
	r.cli("run", "job", "--url", r.server.URL, "-c", "echo $0").wantOutput("/bin/sh\n")
}

func TestRunPassesOnTheCallersDescriptorsAndNoneOfItsOwn(t *testing.T) {
	r := newRig(t)
	const list = `sh -c 'ls /proc/$$/fd; cat <&3; grep SigIgn /proc/$$/status' 3<three`
	r.write("three", "from 3\n")
	r.shell(`"$0" run job -- ` + list).wantOutput(r.shell(list).want(0))
}

func TestRunUnderNohupLeavesHangupsIgnored(t *testing.T) {
	r := newRig(t)
	p := r.shell(`exec nohup "$0" run job --grace 0 -- sh -c 'kill -HUP $$; echo >ready; until [ -e go ]; do sleep 0.02; done'`)
	r.untilFile("ready")
	p.signal(syscall.SIGHUP)
	r.write("go", "")
	p.want(0)
	r.wantOutcomes("released")
}

func TestRunSurvivesItsBinaryBeingReplaced(t *testing.T) {
	r := newRig(t)
	r.shell(`cp "$0" old`).want(0)
	secret := r.cli("acquire", "job", "-q").want(0)
	p := r.launch(exec.Command(filepath.Join(r.dir, "old"), "run", "job", "--standby", "--", "echo", "ran"))
	r.untilCandidates(1)
	r.must(os.Rename(r.write("new", "#!/bin/sh\nexit 9\n"), filepath.Join(r.dir, "old")))
	r.cli("release", "job", "--secret", secret).want(0)
	p.wantOutput("ran\n")
}

func TestRunSkipsAHeldLeaseQuietlyUnlessATickIsMissed(t *testing.T) {
	r := newRig(t)
	job := r.witness.Command("rival", witness.Options{})
	r.cli("acquire", "job", "--holder", "web-1", "--ttl", "5m", "--tick", "2020-01-01T03:00:00Z", "--attempts", "2").want(0)

	r.run(job).want(75)
	r.run(job, "--wait", "0.2").want(75)
	r.run(job, "-v").want(75, "skipped", "held by web-1")
	r.run(job, "--skip-exit-code", "0").want(0)
	r.run(job, "--tick", "2020-01-01T03:00:00Z").want(75)
	r.run(job, "--tick", "2020-01-02T03:00:00Z").want(75, "nobody has run the tick", "web-1")
	r.run(job, "--tick", "2019-01-01T03:00:00Z").want(0)
	r.run(job, "--tick", "2019-01-01T03:00:00Z", "-v", "--skip-exit-code", "9").want(9, "skipped", "is taken")
	r.wantWitnesses()
}

func TestACommandThatCannotStartDoesNotUseUpTheTick(t *testing.T) { // G5
	r := newRig(t)
	const yearly = "--schedule=@yearly"
	r.run([]string{"no-such-command"}, yearly).want(127, "no-such-command", "not started")
	r.run([]string{"/etc/passwd"}, yearly).want(126, "permission denied")
	r.run([]string{r.write("crlf", "#!/bin/sh\r\n")}, yearly).want(127, "line ending")
	r.run([]string{r.write("foreign", "\x7fELF\x00\x00")}, yearly, "--min-hold=1h").want(126, "for this machine")
	r.run([]string{"echo", "ran"}, yearly).wantOutput("ran\n")
	r.wantOutcomes("unstarted (127)", "unstarted (126)", "unstarted (127)", "unstarted (126)", "released")
}

func TestAWholeShellLineIsUnderTheLease(t *testing.T) {
	r := newRig(t)
	const line = "cd . && echo $LEASE_EPOCH | tr 1 x > out; exit 3"
	r.cli("run", "job", "--tick=2020-01-01T03:00:00Z", "-c", line).want(3)
	r.cli("run", "job", "--tick=2020-01-01T03:00:00Z", "-c", line).want(0)
	if got := r.read("out"); got != "x\n" {
		t.Errorf("after a skip, the file holds %q", got)
	}
	r.with("SHELL=/bin/bash").cli("run", "-c", "source /dev/null && echo $0", "job").wantOutput("/bin/bash\n")
	r.with("SHELL=/no/shell").cli("run", "job", "-c", "true").want(127, "SHELL", "/no/shell", "not started")
	r.wantOutcomes("failed (3)", "released")
}

func TestShellSyntaxAfterTheDashesPointsToTheShellLine(t *testing.T) {
	r := newRig(t)
	for _, command := range [][]string{{"cd", "/tmp"}, {"FOO=1", "true"}, {"DIR=/tmp", "true"}, {"/bin/true && /bin/true"}} {
		r.run(command).want(127, command[0], "after -c")
	}
	r.run([]string{".", "./env"}).want(127, "after -c")
	if p := r.run([]string{"/no/such/program"}); p.wait() != 127 || strings.Contains(r.read(p.stderr), "-c") {
		t.Errorf("a shell would not find it either: %q", r.read(p.stderr))
	}
}

func TestAScriptWithNoInterpreterLineRuns(t *testing.T) {
	r := newRig(t)
	r.run([]string{r.write("bare", `echo "$LEASE_EPOCH [$1] [$2]"`), "a b", "-c"}).wantOutput("1 [a b] [-c]\n")
}

func TestRunRefusesBadUsageWithoutStarting(t *testing.T) {
	r := newRig(t)
	for _, c := range []struct{ args, want string }{
		{"job true", "then --"},
		{"-- true", "one lease"},
		{"job --", "the command"},
		{"job -c true -- true", "either -c"},
		{"job -c echo hello", "in quotes"},
		{"-c true", "one lease"},
		{"job --command=", "--command is empty"},
		{"job --tll=5 -- true", "unknown flag"},
		{"job --ttl=soon -- true", "in seconds"},
		{"job --ttl=0 -- true", "1s to 24h"},
		{"job --ttl=25h -- true", "ttl"},
		{"job --attempts=0 -- true", "--attempts"},
		{"job --attempts=2 -- true", "attempts"},
		{"job --schedule= -- true", "five fields"},
		{"job --schedule 0 3 * * * -- true", "in quotes"},
		{"job --schedule=@reboot -- true", "@reboot"},
		{"job --schedule=@daily --timezone=Mars -- true", "Mars"},
		{"job --schedule=@daily --standby -- true", "--standby"},
		{"job --tick=2020-01-01T03:00:00 -- true", "with its zone"},
		{"job --preempt -- true", "wait"},
		{"job --skip-exit-code=256 -- true", "255"},
		{"job --url=localhost:1 -- true", "http"},
		{"job --api-key-file=missing -- true", "--api-key-file"},
	} {
		r.cli(strings.Fields("run "+c.args)...).want(64, c.want, "the command was not started")
	}
	if page, err := r.api.List(context.Background(), leasesvc.ListOptions{}); err != nil || len(page.Leases) > 0 {
		t.Errorf("got %v, %v", page, err)
	}
}

func TestAFaultIsLoudAndNeverASkip(t *testing.T) { // G7
	t.Parallel()
	cluster := testdb.NewCluster(t)
	r := newRigOn(t, cluster.URL())
	job, flags := r.witness.Command("job", witness.Options{}), []string{"--schedule=@daily", "--skip-exit-code=0", "--retry-for=1"}
	r.run(job, append(flags, "--url", r.server.URL+"/wrong")...).want(69, "--url", "not started")

	nobody, err := testproc.FreeAddr()
	r.must(err)
	cluster.Stop()
	wrongAddress := r.run(job, append(flags, "--url", "http://"+nobody)...)
	r.run(job, flags...).want(69, "unavailable", "not started")
	wrongAddress.want(69, nobody, "not started")
	r.wantWitnesses()
}

func TestRunWaitsOutTheGraceAfterLostHistory(t *testing.T) {
	t.Parallel()
	database := "sqlite:" + filepath.Join(t.TempDir(), "leases.db")
	r := newRigOn(t, database)
	began := time.Now()
	r.cli("recover", "--database", database, "--failover-grace", "2s").want(0)
	r.run(r.witness.Command("a", witness.Options{For: time.Millisecond})).want(0)
	if ran := r.witness.Await("a").First; ran.Sub(began) < 2*time.Second {
		t.Errorf("ran %v into the grace", ran.Sub(began))
	}
}

func TestAReleaseThatFailsIsReported(t *testing.T) {
	r := newRig(t)
	far, network := r.proxied()
	p := far.run(shScript(untilGo+"; exit 3"), "--ttl=12")
	r.untilFile("ready")
	network.Cut()
	r.write("go", "")
	p.want(3, "not released")
}
