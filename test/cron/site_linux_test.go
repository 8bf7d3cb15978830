package cron

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testproc"
	"github.com/leasesvc/leasesvc/test/kit/testproxy"
)

// patience bounds every wait. It is long because test machines are busy.
const patience = 150 * time.Second

// A site is a server with a key, and a folder for the files of its jobs.
type site struct {
	testing.TB
	dir      string
	url      string
	key      string
	keyFile  string
	admin    *leasesvc.Client
	adminKey string
}

func newSite(t testing.TB) *site {
	return newSiteOn(t, "sqlite:"+filepath.Join(t.TempDir(), "db"))
}

func newSiteOn(t testing.TB, database string) *site {
	server := testbin.Current(t)
	s := &site{TB: t, dir: must(testproc.SharedDir()), url: server.Serve(t, database).URL}
	s.check(os.Chmod(s.dir, 0o777)) // jobs of other users write here
	createKey := func(args ...string) string {
		key := must(exec.Command(server.Path, append([]string{"keys", "create", "--database", database}, args...)...).Output())
		return strings.TrimSpace(string(key))
	}
	s.key, s.keyFile = createKey("cron", "--prefix", "g/"), filepath.Join(s.dir, "key")
	s.check(os.WriteFile(s.keyFile, []byte(s.key), 0o600))
	s.adminKey = createKey("admin", "--role", "admin")
	s.admin = must(leasesvc.New(leasesvc.Config{URLs: []string{s.url}, APIKey: s.adminKey}))
	return s
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) write(name, content string) string {
	path := filepath.Join(s.dir, name)
	s.check(os.MkdirAll(filepath.Dir(path), 0o755))
	s.check(os.WriteFile(path, []byte(content), 0o644))
	return path
}

// read returns nothing for a file that does not exist yet.
func (s *site) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(s.dir, name))
	return string(content)
}

func (s *site) until(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("gave up waiting for %s", what)
		}
	}
}

// untilLine waits for a job to write a whole line, and returns it.
func (s *site) untilLine(name string) string {
	s.Helper()
	s.until("the file "+name, func() bool { return strings.HasSuffix(s.read(name), "\n") })
	return strings.TrimSpace(s.read(name))
}

func (s *site) untilEnded(name string, epoch int64) (ended leasesvc.EndedTerm) {
	s.Helper()
	s.until("the end of "+name, func() bool {
		if lease, err := s.admin.Get(s.Context(), name); err == nil && lease.Previous != nil {
			ended = *lease.Previous
		}
		return ended.Epoch >= epoch
	})
	return ended
}

func (s *site) untilDeclared(name string) {
	s.Helper()
	s.until("the declaration of "+name, func() bool {
		lease, _ := s.admin.Get(s.Context(), name)
		return lease.Expect != nil
	})
}

// A nearTick saves a test the wait for a whole minute. Its URL leads to the
// server, and tells a daemon that the database's clock is just short of the tick.
// The server takes a tick that is a few minutes ahead.
type nearTick struct {
	url  string
	tick time.Time
	// schedule has no other tick that day, in UTC.
	schedule string
	// ahead is how far the told clock is ahead. The first request fixes it.
	ahead func() time.Duration
}

func (s *site) nearTick(lead time.Duration) nearTick {
	n := nearTick{tick: time.Now().UTC().Truncate(time.Minute).Add(2 * time.Minute)}
	n.schedule = fmt.Sprintf("%d %d * * *", n.tick.Minute(), n.tick.Hour())
	n.ahead = sync.OnceValue(func() time.Duration { return time.Until(n.tick) - lead })
	proxy := testproxy.Relay(must(url.Parse(s.url)))
	proxy.ModifyResponse = func(r *http.Response) error {
		if told, err := time.Parse(time.RFC3339, r.Header.Get("Lease-Clock")); err == nil {
			r.Header.Set("Lease-Clock", told.Add(n.ahead()).Format(time.RFC3339Nano))
		}
		return nil
	}
	// By default a proxy keeps only two connections, and a crowd of jobs would spend its time dialling.
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 1000}
	server := httptest.NewServer(proxy)
	s.Cleanup(server.Close)
	n.url = server.URL
	return n
}

// A process runs in the background until the test ends.
type process struct {
	*site
	cmd    *exec.Cmd
	output string
	exited chan struct{}
}

func (s *site) start(env []string, command ...string) *process {
	output := must(os.CreateTemp(s.dir, "output"))
	defer output.Close()
	p := &process{site: s, cmd: exec.Command(command[0], command[1:]...), output: filepath.Base(output.Name()), exited: make(chan struct{})}
	p.cmd.Env = append([]string{"PATH=/usr/bin:/bin"}, env...)
	p.cmd.Stdout, p.cmd.Stderr = output, output
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	s.check(p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	s.Cleanup(func() {
		p.kill()
		if s.Failed() {
			s.Logf("%s printed:\n%s", p.cmd, p.log())
		}
	})
	return p
}

// cronRun is the command line of a daemon for the group g.
func (s *site) cronRun(url, file string, flags ...string) []string {
	return append([]string{testbin.Path(s), "cron", "run", "g", file, "--url", url, "--api-key-file", s.keyFile}, flags...)
}

// inContainer makes a command root and PID 1, with mounts of its own. All of it dies with the first process.
func inContainer(command ...string) []string {
	unshare := []string{"unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"}
	if os.Geteuid() != 0 {
		unshare = append(unshare, "--map-root-user", "--map-auto")
	}
	return slices.Concat(unshare, command)
}

func (p *process) log() string { return p.read(p.output) }

func (p *process) untilLogged(text string) {
	p.Helper()
	p.until(text, func() bool { return strings.Contains(p.log(), text) })
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

func (p *process) wantExit(code int) {
	p.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.Fatal("the process did not end")
	}
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		p.Errorf("the process ended with %v, want the exit code %d", p.cmd.ProcessState, code)
	}
}

func (p *process) stop() {
	p.Helper()
	p.check(p.cmd.Process.Signal(syscall.SIGTERM))
	p.wantExit(0)
}

func wantAll(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func wantNone(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%s", part, text)
		}
	}
}

// leasesvcCron runs `leasesvc cron` to its end, and fails the test if it tells a server of anything but its fault.
func leasesvcCron(t testing.TB, input string, args ...string) (stdout, stderr string, code int) {
	var out, errs strings.Builder
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if args[0] != "run" || r.URL.Query().Get("fault") == "" || r.URL.Query().Get("state") != "stopped" {
			t.Errorf("cron %s asked for %s", args[0], r.URL)
		}
		fmt.Fprint(w, `{"hosts": []}`)
	}))
	defer server.Close()
	program := testbin.Path(t)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, append([]string{"cron"}, args...)...)
	cmd.Env = []string{"TZ=UTC", "PATH=/usr/bin:/bin", "LEASESVC_URL=" + server.URL}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &out, &errs
	_ = cmd.Run()
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}
