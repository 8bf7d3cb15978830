//go:build unix

package examples

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/clients/go/leasesvctest"
	"github.com/leasesvc/leasesvc/test/kit/testproxy"
	"github.com/leasesvc/leasesvc/test/kit/witness"
)

// name needs escaping in a path, a form and a shell.
const name = `team/a job&é%20"`

type shell struct {
	t       *testing.T
	env     []string
	api     *leasesvc.Client
	network *testproxy.Proxy
	log     *witness.Log
	url     string
}

func newShell(t *testing.T) *shell {
	t.Parallel()
	url := leasesvctest.NewServer(t).URL
	api, err := leasesvc.New(leasesvc.Config{URLs: []string{url}})
	if err != nil {
		t.Fatal(err)
	}
	network := testproxy.New(t, strings.TrimPrefix(url, "http://"))
	env := []string{"PATH=" + os.Getenv("PATH"), "TTL=10", "LEASESVC_URL=http://" + network.Addr() + "/"}
	return &shell{t, env, api, network, witness.New(t), url}
}

func (s shell) with(env ...string) *shell {
	s.env = slices.Concat(s.env, env)
	return &s
}

type script struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr strings.Builder
}

func (s *shell) start(file string, args ...string) *script {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	s.t.Cleanup(cancel)
	p := &script{t: s.t, cmd: exec.CommandContext(ctx, "./"+file, append([]string{name}, args...)...)}
	p.cmd.Env, p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = s.env, strings.NewReader("input\n"), &p.stdout, &p.stderr
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.cmd.Cancel = func() error { return syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) }
	if err := p.cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	return p
}

// want waits for the exit code, and for the complaint or else for silence. It returns stdout.
func (p *script) want(code int, complaint string) string {
	p.t.Helper()
	_ = p.cmd.Wait()
	got, stderr := p.cmd.ProcessState.ExitCode(), p.stderr.String()
	if got != code || !strings.Contains(stderr, complaint) || (stderr == "") != (complaint == "") {
		p.t.Errorf("%q: exit code %d and stderr %q, want %d and %q", p.cmd.Args, got, stderr, code, complaint)
	}
	return p.stdout.String()
}

func (s *shell) lease() leasesvc.Lease {
	s.t.Helper()
	lease, err := s.api.Get(s.t.Context(), name)
	if err != nil {
		s.t.Fatal(err)
	}
	return lease
}

func (s *shell) until(holds func(leasesvc.Lease) bool) {
	s.t.Helper()
	for start := time.Now(); !holds(s.lease()); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			s.t.Fatalf("gave up waiting, at %+v", s.lease())
		}
	}
}

func (s *shell) wantExitCode(want int) {
	s.t.Helper()
	if last := s.lease().Previous; last == nil || last.ExitCode == nil || *last.ExitCode != want {
		s.t.Errorf("the last term is %+v, want exit code %d", last, want)
	}
}

func TestTheScriptsAreCleanUnderShellcheck(t *testing.T) {
	t.Parallel()
	scripts, _ := filepath.Glob("*.sh")
	if out, err := exec.Command("shellcheck", append([]string{"--shell=sh", "--external-sources"}, scripts...)...).CombinedOutput(); err != nil {
		t.Errorf("shellcheck: %v\n%s", err, out)
	}
}

func TestAcquireRenewAndRelease(t *testing.T) {
	s := newShell(t)
	holder := s.with("LEASESVC_SECRET=" + strings.TrimSpace(s.start("acquire.sh").want(0, "")))
	s.start("acquire.sh").want(75, "is held")
	before := s.lease()
	holder.start("renew.sh").want(0, "")
	if after := s.lease(); after.TTLMillis != 10000 || !after.ExpiresAt.After(before.ExpiresAt) {
		t.Errorf("from %+v to %+v", before, after)
	}
	holder.start("release.sh", "").want(64, "exit_code")
	holder.start("release.sh", "3").want(0, "")
	s.wantExitCode(3)
	holder.start("renew.sh").want(76, "lost")
	s.with("TTL=1m").start("acquire.sh").want(64, "TTL")
}

func TestTheGuardsLoserIsQuietAndRunsNothing(t *testing.T) {
	s := newShell(t)
	if got := s.start("guard.sh", "sh", "-c", `echo "$LEASE_EPOCH $(cat)"; exit 3`).want(3, ""); got != "1 input\n" {
		t.Errorf("the job printed %q", got)
	}
	s.wantExitCode(3)

	winner := s.start("guard.sh", s.log.Command("winner", witness.Options{Linger: 100 * time.Millisecond})...)
	s.log.Await("winner")
	granted := s.lease().ExpiresAt
	if got := s.start("guard.sh", "echo", "ran").want(75, ""); got != "" {
		t.Error("the loser ran")
	}
	s.until(func(l leasesvc.Lease) bool { return l.ExpiresAt.After(granted) })
	if err := winner.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	winner.want(143, "")
	s.wantExitCode(143)
}

func TestWithTheServerDownTheJobDoesNotRunAndTheScriptIsLoud(t *testing.T) { // G7
	s := newShell(t)
	s.network.Cut()
	for _, p := range []*script{s.start("guard.sh", "echo", "ran"), s.start("once-per-tick.sh", "@daily", "echo", "ran")} {
		if got := p.want(69, "not started"); got != "" {
			t.Errorf("%q ran", p.cmd.Args)
		}
	}
}

func TestAnotherServersOKIsNoGrant(t *testing.T) { // G7
	s := newShell(t)
	stranger := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer stranger.Close()
	s = s.with("LEASESVC_URL="+stranger.URL, "LEASESVC_SECRET=0123456789abcdef")
	for _, p := range []*script{
		s.start("guard.sh", "echo", "ran"), s.start("once-per-tick.sh", "@daily", "echo", "ran"),
		s.start("acquire.sh"), s.start("renew.sh"), s.start("release.sh"),
	} {
		if got := p.want(69, "not from leasesvc"); got != "" {
			t.Errorf("%q printed %q", p.cmd.Args, got)
		}
	}
	s.with("LEASESVC_URL="+stranger.URL+","+stranger.URL).start("guard.sh", "true").want(64, "one server")
}

func TestAMissingCommandDoesNotUseUpTheTick(t *testing.T) {
	s := newShell(t)
	s.start("once-per-tick.sh", "@yearly", "./no-such-job").want(127, "no-such-job")
	s.start("once-per-tick.sh", "@yearly", "./README.md").want(126, "README.md")
	if got := s.start("once-per-tick.sh", "@yearly", "echo", "ran").want(0, ""); got != "ran\n" {
		t.Errorf("the job printed %q", got)
	}
}

func TestRenewalsOutlastATermSentToTheWholeGroup(t *testing.T) { // G6
	s := newShell(t)
	p := s.start("guard.sh", s.log.Command("job", witness.Options{Stubborn: true})...)
	s.log.Await("job")
	granted := s.lease().ExpiresAt
	s.until(func(l leasesvc.Lease) bool { return l.ExpiresAt.After(granted) })
	if err := syscall.Kill(-p.cmd.Process.Pid, syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	promised := s.lease().ExpiresAt
	s.until(func(l leasesvc.Lease) bool { return l.State == leasesvc.StateFree || l.ExpiresAt.After(promised) })
	if _, err := s.api.Revoke(t.Context(), name, 1, leasesvc.RevokeOptions{}); err != nil {
		t.Fatalf("the job has outlived its term: %v", err)
	}
	p.want(76, "lost")
}

func TestAJobThatIsCutOffIsKilledBeforeItsTermEnds(t *testing.T) { // G6
	s := newShell(t)
	p := s.start("guard.sh", s.log.Command("job", witness.Options{Stubborn: true})...)
	s.log.Await("job")
	s.network.Cut()
	promised := s.lease().ExpiresAt
	p.want(76, "lost")
	if last := s.log.Spans()[0].Last; !last.Before(promised) {
		t.Errorf("the job ran until %v, past %v", last, promised)
	}
}

func TestATickRunsOnceAndAMissedOneIsReported(t *testing.T) { // G5
	s := newShell(t).with("TIMEZONE=Etc/GMT+5")
	secret := s.start("acquire.sh").want(0, "")
	ran := s.start("once-per-tick.sh", "0 0 1 1 *", "echo", "blocked").want(75, "skipped")
	s.with("LEASESVC_SECRET="+strings.TrimSpace(secret)).start("release.sh").want(0, "")
	for _, host := range []string{"a", "b", "c"} {
		ran += s.start("once-per-tick.sh", "0 0 1 1 *", "echo", host).want(0, "")
	}
	if ran != "a\n" || s.lease().Timezone != "Etc/GMT+5" {
		t.Errorf("%q ran, in %s", ran, s.lease().Timezone)
	}
	s.start("once-per-tick.sh", "0 0 30 2 *", "true").want(64, "never fires")
}

func TestACampaignerHandsOverAndStandsAgain(t *testing.T) { // G6
	s := newShell(t)
	first := s.start("campaign.sh", append([]string{"sh", "-c", `[ "$LEASE_EPOCH" = 1 ] && exec "$@"; exit 7`, "sh"}, s.log.Command("first", witness.Options{})...)...)
	s.log.Await("first")
	second := s.start("campaign.sh", s.log.Command("second", witness.Options{For: 200 * time.Millisecond})...)
	s.until(func(l leasesvc.Lease) bool { return len(l.Candidates) == 1 })
	if _, err := s.api.Revoke(t.Context(), name, 1, leasesvc.RevokeOptions{}); err != nil {
		t.Fatal(err)
	}
	second.want(0, "")
	first.want(7, "standing again")
	s.log.Await("second")
	s.log.Check()
}

func TestTheKeyAndTheSecretStayOffCurlsCommandLine(t *testing.T) {
	s := newShell(t)
	handler := leasesvctest.NewHandler(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if got := r.Header.Get("Authorization"); got != "Bearer the-key" {
			t.Errorf("Authorization is %q", got)
		}
		r.Header.Del("Authorization")
		handler.ServeHTTP(w, r)
	}))
	defer server.Close()
	curl, err := exec.LookPath("curl")
	dir := t.TempDir()
	if err == nil {
		err = os.WriteFile(dir+"/curl", []byte("#!/bin/sh\necho \"$*\" >>\"$0.args\"\nexec '"+curl+"' \"$@\"\n"), 0o700)
	}
	if err != nil {
		t.Fatal(err)
	}
	s = s.with("LEASESVC_URL="+server.URL, "LEASESVC_API_KEY=the-key\r\n", "PATH="+dir+":"+os.Getenv("PATH"))
	env := s.start("guard.sh", "env").want(0, "")
	args, _ := os.ReadFile(dir + "/curl.args")
	if seen := env + string(args); !strings.Contains(seen, "/release") || strings.Contains(seen, "the-key") || strings.Contains(string(args), "secret") {
		t.Errorf("seen: %s", seen)
	}
}
