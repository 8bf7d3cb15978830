package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/test/kit/testbin"
)

const cronUnit = "leasesvc-cron@.service"

func readUnit(name string) string { return string(must(os.ReadFile("../../deploy/" + name))) }

// verify returns systemd's complaints about a unit. Of most it only warns, and exits 0.
func verify(t *testing.T, name, unit string) string {
	path := filepath.Join(t.TempDir(), strings.Replace(name, "@", "@shop", 1))
	// systemd wants the program to exist.
	unit = strings.Replace(unit, "ExecStart=leasesvc ", "ExecStart="+testbin.Path(t)+" ", 1)
	if err := os.WriteFile(path, []byte(unit), 0o644); err != nil {
		t.Fatal(err)
	}
	out, err := exec.Command("systemd-analyze", "verify", "--man=no", path).CombinedOutput()
	if err != nil {
		return err.Error() + ": " + string(out)
	}
	// The rest is about this machine's own units.
	return strings.Join(regexp.MustCompile(`(?m)^.*leasesvc.*$`).FindAllString(string(out), -1), "\n")
}

func TestSystemdFindsNothingWrongWithTheUnits(t *testing.T) {
	for _, name := range []string{"leasesvc.service", cronUnit} {
		if complaints := verify(t, name, readUnit(name)); complaints != "" {
			t.Errorf("%s: %s", name, complaints)
		}
		if complaints := verify(t, name, strings.Replace(readUnit(name), "Restart=", "Restrat=", 1)); !strings.Contains(complaints, "Restrat") {
			t.Errorf("%s: a typo gave only %q", name, complaints)
		}
	}
}

func TestTheCronUnitLetsTheDaemonDrainAndAlwaysRestartsIt(t *testing.T) {
	settings := map[string]string{}
	for line := range strings.Lines(readUnit(cronUnit)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		settings[key] = value
	}
	for key, want := range map[string]string{"KillMode": "mixed", "Restart": "always", "RestartPreventExitStatus": "", "StartLimitIntervalSec": "0"} {
		if settings[key] != want {
			t.Errorf("%s is %q, want %q", key, settings[key], want)
		}
	}
	args := strings.Fields(settings["ExecStart"])[1:]
	wantKnownFlags(t, args)
	if allowed := must(time.ParseDuration(strings.Replace(settings["TimeoutStopSec"], "min", "m", 1))); allowed < timeToStop(t, args) {
		t.Errorf("systemd would kill the daemon after %v", allowed)
	}
}
