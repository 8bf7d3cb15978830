package main

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/leasesvc/leasesvc/test/kit/testbin"
)

// runDrainable is run with a --drain-fd, whose pipe drain closes.
func (r *rig) runDrainable(command []string, flags ...string) (p *launched, drain func()) {
	r.t.Helper()
	theirs, ours, err := os.Pipe()
	r.must(err)
	defer theirs.Close()
	r.t.Cleanup(func() { ours.Close() })
	cmd := exec.Command(testbin.Path(r.t), slices.Concat([]string{"run", "job", "--drain-fd=3"}, flags, []string{"--"}, command)...)
	cmd.ExtraFiles = []*os.File{theirs}
	return r.launch(cmd), func() { r.must(ours.Close()) }
}

func TestADrainEndsAWaitQuietlyAndSparesARunningCommand(t *testing.T) {
	r := newRig(t)
	running, drainRunning := r.runDrainable(shScript("[ ! -e /proc/$$/fd/3 ] || exit 9; " + untilGo))
	r.untilFile("ready")
	drainRunning()

	waiting, drainWaiting := r.runDrainable([]string{"echo", "ran"}, "--wait=1h", "--skip-exit-code=7", "-v")
	r.untilCandidates(1)
	drainWaiting()
	if got := waiting.want(7); got != "" {
		t.Errorf("the drained run printed %q", got)
	}
	r.untilCandidates(0)
	r.write("go", "")
	running.want(0)
	r.wantOutcomes("released")
}

func TestADrainThatRacesTheGrantEitherRunsTheTickOrHandsItBack(t *testing.T) {
	r := newRig(t)
	for _, day := range strings.Fields("01 02 03 04 05 06 07 08 09 10") {
		tick := "--tick=2020-01-" + day + "T03:00:00Z"
		secret := r.cli("acquire", "job", "-q").want(0)
		p, drain := r.runDrainable([]string{"echo", "ran"}, tick, "--wait=1h")
		r.untilCandidates(1)
		held := r.lease()
		release := r.cli("release", "job", "--secret", secret)
		_, err := r.api.Watch(t.Context(), "job", held.Cursor, rigPatience)
		r.must(err)
		drain()
		release.want(0)
		if got := p.want(0) + r.run([]string{"echo", "ran"}, tick, "--wait=1h").want(0); got != "ran\n" {
			t.Errorf("%s: the two hosts printed %q", tick, got)
		}
		if lease := r.lease(); lease.Trouble != "" {
			t.Errorf("%s: the lease is in trouble: %+v", tick, lease.Previous)
		}
	}
}

func TestTheDrainMustBeAPipe(t *testing.T) {
	r := newRig(t)
	r.run([]string{"true"}, "--drain-fd=99").want(64, "--drain-fd", "not an open pipe")
	r.run([]string{"true"}, "--drain-fd=1").want(64, "--drain-fd")
	r.run([]string{"true"}, "--drain-fd=3", "--standby").want(64, "--standby", "--drain-fd")
}
