package surroundings

import (
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/testbalancer"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

type startBalancer func(t testing.TB, config, a, b string) testbalancer.Balancer

// behind sends all later clients through a new balancer.
func (s *site) behind(start startBalancer, config string) testbalancer.Balancer {
	balancer := start(s, config, s.servers[0].Addr(), s.servers[1].Addr())
	s.urls = []string{balancer.URL}
	return balancer
}

// By default nginx gives up on a reply after 60 s, and then takes that server away from everybody.
func TestLongWaitsBehindNginxsDefaultsDisturbNobody(t *testing.T) {
	s := newSite(t, testdb.URL(t))
	t.Parallel()
	nginx := s.behind(testbalancer.Nginx, testbalancer.NginxDefaults)
	bystanders, release, jobs := s.hold(4), s.occupy("job"), s.newLedger()
	var waiters []*testbin.Process
	for range 6 {
		waiters = append(waiters, jobs.run("job", "--wait", "150s"))
	}
	var scriptOutput strings.Builder
	script := exec.CommandContext(t.Context(), "../../clients/curl-examples/campaign.sh", "job", "true")
	script.Env = []string{"PATH=" + os.Getenv("PATH"), "LEASESVC_URL=" + nginx.URL, "LEASESVC_API_KEY=" + s.key}
	script.Stderr, script.WaitDelay = &scriptOutput, time.Second
	s.must(script.Start())
	s.awaitCandidates("job", 7)

	time.Sleep(63 * time.Second) // nginx's clock cannot be hurried
	release()
	for _, waiter := range waiters {
		waiter.WantExit(0)
	}
	if err := script.Wait(); err != nil {
		t.Errorf("campaign.sh: %v: %s", err, &scriptOutput)
	}
	jobs.want(slices.Repeat([]string{"job"}, 6)...)
	bystanders.AwaitRenewals()
	if log := nginx.Log(); strings.Contains(log, "upstream") {
		t.Error("nginx complained of a server")
	}
}

func TestTheShippedBalancerSettingsWork(t *testing.T) {
	t.Parallel()
	for file, start := range map[string]startBalancer{"nginx.conf": testbalancer.Nginx, "haproxy.cfg": testbalancer.HAProxy} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, testdb.URL(t), "--trusted-proxies", "127.0.0.1")
			config, err := os.ReadFile("../../deploy/" + file)
			s.must(err)
			balancer := s.behind(start, string(config))

			const name, path = "billing/eu west/100%", "/leases/billing%2Feu%20west%2F100%25"
			s.occupy(name)
			if status, body := s.send("GET", s.servers[0].URL+path); status != http.StatusOK {
				t.Fatalf("the name was changed on its way: %d %s", status, body)
			}

			// A client that goes away leaves the queue, though its wait has long to run.
			waiter := s.start("acquire", name, "--wait", "1h")
			s.awaitCandidates(name, 1)
			waiter.Kill()
			s.awaitCandidates(name, 0)

			bystanders := s.hold(4)
			s.servers[1].Kill()
			bystanders.AwaitRenewals()

			if status, body := s.send("POST", balancer.URL+path+"/acquire?wait=60"); status != http.StatusConflict {
				t.Errorf("the longest wait ended with %d %s", status, body)
			}
		})
	}
}

func TestAClientBlamesAProxyThatDecodesThePath(t *testing.T) {
	s := newSite(t, testdb.URL(t))
	t.Parallel()
	s.occupy("billing/invoices")
	s.behind(testbalancer.Nginx, strings.Replace(testbalancer.NginxDefaults, "http://servers;", "http://servers/;", 1))
	if _, err := s.client().Acquire(t.Context(), "billing/invoices", leasesvc.Options{}); err == nil || !strings.Contains(err.Error(), "proxy") {
		t.Errorf("acquire: %v", err)
	}
	status := s.start("status", "billing/invoices")
	if code := status.Wait(); code <= 1 || !strings.Contains(status.Logs(), "proxy") {
		t.Errorf("status exited with %d, and said: %s", code, status.Logs())
	}
}
