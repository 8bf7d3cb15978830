//go:build linux

package clients

import (
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testproc"
)

var platforms = flag.Bool("platforms", false, "also install Next.js, workerd and gevent, and run the clients there")

func needPlatforms(t *testing.T) {
	if !*platforms {
		t.Skip("installing the platforms takes minutes, so this needs -platforms")
	}
}

func TestNextAnswersNoRequestFromItsCache(t *testing.T) {
	needPlatforms(t)
	for next, react := range map[string]string{"13.5.11": "18.3.1", "14.2.35": "18.3.1", "15.5.9": "19.1.0"} {
		t.Run(next, func(t *testing.T) {
			site := newSite(t, "next@"+next, "react@"+react, "react-dom@"+react)
			build := command(site.dir, "node node_modules/.bin/next build")
			build.Env = append(build.Env, site.env...)
			if out, err := build.CombinedOutput(); err != nil {
				t.Fatalf("next build: %v\n%s", err, out)
			}
			site.serve(t, "node node_modules/.bin/next start --hostname 127.0.0.1 --port "+site.port)
			site.expectTerm(t, "/forced")
			// Version 13 builds such a route ahead of time, whatever its fetches say.
			if !strings.HasPrefix(next, "13.") {
				site.expectTerm(t, "/plain")
			}
		})
	}
}

// Workers refuse the cache option of fetch before 2024-11-11.
func TestAWorkerHoldsALeaseAtAnOldAndANewCompatibilityDate(t *testing.T) {
	needPlatforms(t)
	for _, date := range []string{"2023-01-01", "2025-06-01"} {
		t.Run(date, func(t *testing.T) {
			site := newSite(t, "workerd@1.20261211.1", "esbuild@0.25.10")
			run(site.dir, "node_modules/.bin/esbuild worker.js --bundle --format=esm --outfile=bundle.js")
			write(site.dir+"/config.capnp", fmt.Sprintf(workerdConfig, date, site.port))
			site.serve(t, "node_modules/.bin/workerd serve config.capnp")
			site.expectTerm(t, "/worker")
		})
	}
}

const workerdConfig = `using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (
  services = [
    (name = "internet", network = (allow = ["local"])),
    (name = "main", worker = (
      modules = [(name = "bundle.js", esModule = embed "bundle.js")],
      bindings = [(name = "LEASESVC_URL", fromEnvironment = "LEASESVC_URL")],
      compatibilityDate = %q,
    )),
  ],
  sockets = [(name = "http", address = "127.0.0.1:%s", service = "main")],
);`

// A site is a user's project on some platform, with a leasesvc server of its own.
type site struct {
	dir, port string
	env       []string
}

func newSite(t *testing.T, packages ...string) site {
	dir := copyOf("test/clients/testdata/platforms")
	run(dir, "npm install --no-audit "+typescriptPackage()+" "+strings.Join(packages, " "))
	_, port, _ := strings.Cut(must(testproc.FreeAddr()), ":")
	return site{dir, port, []string{
		"LEASESVC_URL=" + testbin.Serve(t, "sqlite:"+t.TempDir()+"/db").URL,
		"NEXT_TELEMETRY_DISABLED=1", "NEXT_IGNORE_INCORRECT_LOCKFILE=1",
	}}
}

// serve starts the platform's server, and waits until it listens.
func (s site) serve(t *testing.T, line string) {
	log := must(os.Create(filepath.Join(t.TempDir(), "log")))
	defer log.Close()
	cmd := command(s.dir, line)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, s.env...), log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // it has children
	check(cmd.Start())
	cleanup := must(testproc.AtExit(`kill -KILL "-$1"`, strconv.Itoa(cmd.Process.Pid)))
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		cleanup.Cancel()
		if t.Failed() {
			t.Logf("%s logged:\n%s", line, must(os.ReadFile(log.Name())))
		}
	})
	for began := time.Now(); time.Since(began) < patience; time.Sleep(100 * time.Millisecond) {
		if conn, err := net.Dial("tcp", "127.0.0.1:"+s.port); err == nil {
			conn.Close()
			return
		}
	}
	t.Fatal("the platform never listened")
}

// expectTerm calls a route that runs testdata/platforms/hold.js. The call must begin the name's first term.
func (s site) expectTerm(t *testing.T, path string) {
	const want = "epoch 1 held, rival held, then free"
	began := time.Now()
	reply := must((&http.Client{Timeout: patience}).Get("http://127.0.0.1:" + s.port + path))
	defer reply.Body.Close()
	if got := string(must(io.ReadAll(reply.Body))); got != want {
		t.Errorf("%s answered %q, want %q", path, got, want)
	}
	if time.Since(began) < ttl {
		t.Errorf("%s answered at once, so its work ran during the build", path)
	}
}
