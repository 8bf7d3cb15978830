package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

func (r *rig) declareJobs(names ...string) {
	for some := range slices.Chunk(names, 50) {
		var all sync.WaitGroup
		for _, name := range some {
			all.Go(func() {
				if _, err := r.api.Expect(r.t.Context(), name, leasesvc.ExpectOptions{Schedule: "@daily"}); err != nil {
					r.t.Error(err)
				}
			})
		}
		all.Wait()
	}
}

// wantPaused compares the paused leases, each written as NAME:REASON.
func (r *rig) wantPaused(want ...string) {
	r.t.Helper()
	var got []string
	for _, lease := range decodeOutput[leasesvc.Page](r.cli("ls", "--json")).Leases {
		if lease.Paused != nil {
			got = append(got, lease.Name+":"+lease.Paused.Reason)
		}
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("these are paused: %q, want %q", got, want)
	}
}

// refusingPauses returns the rig behind a front that refuses the pauses whose paths hold the text.
func (r *rig) refusingPauses(text string, refused *atomic.Int32) *rig {
	relay := r.relay()
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if strings.HasSuffix(request.URL.Path, "/pause") && strings.Contains(request.URL.Path, text) {
			refused.Add(1)
			http.Error(w, "away", http.StatusServiceUnavailable)
			return
		}
		relay.ServeHTTP(w, request)
	}))
	r.t.Cleanup(front.Close)
	return r.with("LEASESVC_URL="+front.URL, "LEASESVC_RETRY_FOR=0")
}

func TestPauseRefusesANameThatDoesNotExistAndSuggestsOne(t *testing.T) {
	r := newRig(t)
	r.declareJobs("prod/billing", "prod/filling", "prod/send-mail-f04ad1", "prod/two words")
	r.cli("run", "prod/", "--", "true").want(0)
	for typed, want := range map[string]string{
		"prod/biling": "prod/billing", "prdo/billing": "prod/billing", "Prod/Billing": "prod/billing", "billing": "prod/billing",
		"prod/send-mail": "prod/send-mail-f04ad1", "prod/two wrods": "prod/two words", "prod": "--prefix prod/",
	} {
		r.cli("pause", typed).want(1, "no such lease", "--create", "did you mean "+want+"?")
	}
	r.cli("pause", "elsewhere").want(1, "was not given\n")
	r.cli("resume", "prod/biling").want(1, "did you mean prod/billing?")
	for _, command := range []string{"pause", "resume"} {
		r.cli(command, "prod/").want(64, "--prefix")
		r.cli(command, "--prefix", "prdo/").want(1, "did you mean prod/?")
		r.cli(command, "--prefix", "prod/*").want(1, "did you mean prod/?")
		r.cli(command, "--prefix", "").want(64, "--prefix is empty")
		r.cli(command, "--prefix", "prod/", "prod/billing").want(64, "either")
		r.cli(command).want(64, "one lease")
		r.cli(command, "").want(64, "name")
	}
	r.cli("pause", "--prefix", "prod/", "--create").want(64, "create")
	r.wantPaused()

	r.cli("pause", "prod/billing").want(0)
	r.cli("pause", "prod/new", "--create").want(0)
	r.cli("pause", "prod/", "--create").want(0)
	r.wantPaused("prod/:", "prod/billing:", "prod/new:")
	r.cli("resume", "prod/").want(0)
	r.wantPaused("prod/billing:", "prod/new:")
}

func TestAPauseSaysWhichPauseItReplaces(t *testing.T) {
	r := newRig(t)
	r.declareJobs("billing")
	r.cli("pause", "billing", "--reason", "disk swap").want(0)
	r.cli("pause", "billing", "--for", "1h 30m").want(0, `replaces a pause that was to last until it was resumed, with the reason "disk swap"`)
}

func TestAPrefixPausesItsJobsAndKeepsLongerPauses(t *testing.T) {
	r := newRig(t)
	r.declareJobs("g/broken", "g/long", "g/plain", "g/short", "other/job")
	r.cli("expect", "g/leader", "--held").want(0)
	r.cli("run", "g/lock", "--", "true").want(0)
	r.cli("pause", "g/broken", "--reason=bug").want(0)
	r.cli("pause", "g/long", "--for=3h", "--reason=audit").want(0)
	r.cli("pause", "g/short", "--for=1h", "--reason=lunch").want(0)

	r.cli("pause", "--prefix=g/", "--for=2h", "--reason=move").wantLines(`g/plain +paused +until 2.*: move`, `g/broken +paused already +until resumed: bug`)
	r.wantPaused("g/broken:bug", "g/leader:move", "g/long:audit", "g/plain:move", "g/short:move")
	report := decodeOutput[prefixReport](r.cli("pause", "--prefix=g/", "--json"))
	if len(report.Changed) != 4 || !report.Changed[1].Paused.Until.IsZero() || len(report.Unchanged) != 1 || report.Failed == nil {
		t.Errorf("a pause with no end gave %+v", report)
	}
	r.wantPaused("g/broken:bug", "g/leader:move", "g/long:audit", "g/plain:move", "g/short:move")
	r.cli("pause", "--prefix=g/lock").want(1, "a schedule or an expectation")

	r.cli("pause", "g/lock").want(0)
	r.cli("pause", "other/job").want(0)
	r.cli("resume", "--prefix=g/").wantLines(`g/broken +resumed`, `g/lock +resumed`)
	r.wantPaused("other/job:")
	r.cli("resume", "--prefix=g/").wantOutput("Nothing under g/ is paused\n")
	r.cli("resume", "--prefix=g/", "--json").wantOutput(`{"changed":[],"unchanged":[],"failed":[]}` + "\n")
}

func TestAPrefixGoesOnPastAFailure(t *testing.T) {
	r := newRig(t)
	r.declareJobs("g/a", "g/bad", "g/c")
	var report prefixReport
	r.must(json.Unmarshal([]byte(r.refusingPauses("bad", new(atomic.Int32)).cli("pause", "--prefix=g/", "--json").want(69, "1 of 3 were not paused")), &report))
	if len(report.Changed) != 2 || len(report.Failed) != 1 || report.Failed[0].Name != "g/bad" {
		t.Errorf("got %+v", report)
	}
	r.wantPaused("g/a:", "g/c:")
}

func TestAPrefixNeedsAnAdminKey(t *testing.T) {
	r := newKeyedRig(t)
	r = r.with("LEASESVC_API_KEY=" + r.createKey("jobs", "--prefix=g/"))
	r.cli("expect", "g/job", "--schedule=@daily").want(0)
	r.cli("pause", "--prefix=g/").want(77, "1 of 1 were not paused", "admin")
	r.wantPaused()
}

func TestAPrefixTakesMoreJobsThanAPageHolds(t *testing.T) {
	r := newRig(t)
	names := make([]string, 1001)
	for i := range names {
		names[i] = fmt.Sprintf("g/job-%04d", i)
	}
	r.declareJobs(append(names, "shop/billing")...)
	r.cli("pause", "shpo/billing").want(1, "did you mean shop/billing?")

	var refused atomic.Int32
	r.refusingPauses("job", &refused).cli("pause", "--prefix=g/").want(69, "1001 of 1001")
	if refused.Load() > changesAtOnce+maxFailuresInARow {
		t.Errorf("a server that was away was asked %d times", refused.Load())
	}
	for _, command := range []string{"pause", "resume"} {
		start := time.Now()
		if report := decodeOutput[prefixReport](r.cli(command, "--prefix=g/", "--json")); len(report.Changed) != len(names) {
			t.Errorf("%s changed %d jobs", command, len(report.Changed))
		}
		t.Logf("%s took %v", command, time.Since(start))
	}
	r.wantPaused()
}
