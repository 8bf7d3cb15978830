//go:build linux

package clients

import (
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testproc"
)

var platforms = flag.Bool("platforms", false, "also install Next.js, workerd, Jest and gevent, and run the clients there")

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
			// Version 13 runs the plain route during the build, whatever its fetches say. The others need no server then.
			prerenders := strings.HasPrefix(next, "13.")
			if build.Env = append(build.Env, site.env...); !prerenders {
				build.Env = append(build.Env, "LEASESVC_URL=")
			}
			if out, err := build.CombinedOutput(); err != nil || strings.Contains(string(out), "node_modules/leasesvc") {
				t.Fatalf("next build: %v\n%s", err, out)
			}
			// The file is empty, since the server has no keys, but the bundled client must be able to read it.
			write(site.dir+"/key", "\n")
			site.env = append(site.env, "LEASESVC_API_KEY_FILE="+site.dir+"/key")
			site.serve(t, "node node_modules/.bin/next start --hostname 127.0.0.1 --port "+site.port)
			site.expectTerm(t, "/forced")
			site.expectRelay(t, "/once", 2)
			if !prerenders {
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
			site.expectRelay(t, "/once", 2)
			site.expectRelay(t, "/lease", 1)
		})
	}
}

func TestJestLoadsThePackageWithItsDefaults(t *testing.T) {
	needPlatforms(t)
	for _, version := range []string{"29.7.0", "30.2.0"} {
		t.Run(version, func(t *testing.T) {
			dir := newSite(t, "jest@"+version).dir
			check(os.Rename(dir+"/defaults.test.cjs", dir+"/defaults.test.js"))
			run(dir, "npm pkg delete type")
			jest := command(dir, "node node_modules/.bin/jest")
			jest.Env = append(jest.Env, "BINARY="+testbin.Path(t))
			if out, err := jest.CombinedOutput(); err != nil || !strings.Contains(string(out), "2 passed, 2 total") {
				t.Errorf("jest: %v\n%s", err, out)
			}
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

// expectRelay calls a route that runs testdata/platforms/relay.js. Each delivery must get the whole of the first answer.
func (s site) expectRelay(t *testing.T, path string, deliveries int) {
	var calls atomic.Int32
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, "receipt ")
		check(http.NewResponseController(w).Flush())
		time.Sleep(time.Second)
		fmt.Fprint(w, calls.Add(1))
	}))
	defer upstream.Close()
	for range deliveries {
		reply := must((&http.Client{Timeout: patience}).Post("http://127.0.0.1:"+s.port+path, "text/plain", strings.NewReader(upstream.URL)))
		body, err := io.ReadAll(reply.Body)
		reply.Body.Close()
		if reply.StatusCode != http.StatusCreated || string(body) != "receipt 1" || err != nil {
			t.Errorf("%s answered %d %q, %v", path, reply.StatusCode, body, err)
		}
	}
}
