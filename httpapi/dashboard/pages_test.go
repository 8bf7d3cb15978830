package dashboard_test

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/internal/server/keys"
	"github.com/leasesvc/leasesvc/lease/rules"
)

var (
	rowID    = regexp.MustCompile(`<tr id="(row|trouble)-([^"]*)"`)
	nextLink = regexp.MustCompile(`rel="next" href="\.([^"]*)"`)
)

// listed returns the names that need attention, and those in the other tables.
func listed(page string) (troubled, others []string) {
	for _, m := range rowID.FindAllStringSubmatch(page, -1) {
		if name, _ := url.PathUnescape(html.UnescapeString(m[2])); m[1] == "trouble" {
			troubled = append(troubled, name)
		} else {
			others = append(others, name)
		}
	}
	return troubled, others
}

func TestOverdueAndFailedJobsComeFirstFromAnyPage(t *testing.T) {
	t.Parallel()
	s := open(t, withPast(t, 10*time.Minute, func(s *site) {
		for _, name := range []string{"z-overdue", "z-running"} {
			secret := s.acquire(rules.Acquire{Name: name, Holder: "h", Schedule: s.cron("* * * * *", "")})
			if name == "z-overdue" {
				s.release(name, secret, 0, "")
			}
		}
		s.run("a-failed", "h", 1)
		s.run("z-failed", "h", 1)
		s.run("z-taken-up", "h", 1)
		s.acquire(rules.Acquire{Name: "z-taken-up", Holder: "h"})
		for i := range 55 {
			s.acquire(rules.Acquire{Name: fmt.Sprintf("m%02d", i), Holder: "h"})
		}
	})).serve("")

	troubled, _ := listed(s.request("GET", "/ui", "").body)
	if want := []string{"z-overdue", "z-running", "a-failed", "z-failed"}; !slices.Equal(troubled, want) {
		t.Errorf("the first table has %v, want %v", troubled, want)
	}
	if _, all := s.allPages("/ui?kind=lock"); len(all) != 58 || !slices.IsSorted(all) || len(slices.Compact(all)) != 58 {
		t.Errorf("the pages should have every lock once, and have %v", all)
	}
}

// allPages is listed for a page and those that follow it.
func (s *site) allPages(path string) (troubled, others []string) {
	page := s.request("GET", path, "").body
	troubled, others = listed(page)
	if next := nextLink.FindStringSubmatch(page); next != nil {
		moreTroubled, more := s.allPages(html.UnescapeString(next[1]))
		return append(troubled, moreTroubled...), append(others, more...)
	}
	return troubled, others
}

func TestAKeySeesOnlyItsPrefixesAndOnlyAnAdminMayRevoke(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	reader, admin := s.key("reader", keys.Read, "mine/"), s.key("admin", keys.Admin)
	s.run("theirs/failed", "h", 1)
	var secret string
	for i := range 51 { // with a second page, troubled leases are looked up apart
		secret = s.acquire(rules.Acquire{Name: fmt.Sprintf("mine/%d", 51-i), Holder: "h"})
	}
	as := func(token, method, path, form string) reply {
		r := s.request(method, path, form, "Authorization", "Bearer "+token, "Accept", "text/html")
		if strings.Contains(r.body, secret) || strings.Contains(r.body, token) {
			t.Errorf("%s shows a secret or a key", path)
		}
		return r
	}
	if page := as(reader, "GET", "/ui", "").body; strings.Contains(page, "theirs") || !strings.Contains(page, "mine/1") {
		t.Errorf("the reader's list is wrong:\n%s", page)
	}
	if troubled, others := listed(as(reader, "GET", "/ui?prefix=theirs", "").body); len(troubled)+len(others) > 0 {
		t.Error("a filter reached beyond the key's prefixes")
	}
	if r := as(reader, "GET", "/ui/leases/theirs%2Ffailed", ""); r.StatusCode != http.StatusForbidden {
		t.Errorf("a foreign lease's page: %s", r.Status)
	}
	as(reader, "GET", "/ui/leases/theirs/failed", "").says(t, http.StatusNotFound).omits(t, "exit")
	as(reader, "GET", "/ui/leases/mine/1", "").says(t, http.StatusOK)
	for token, offered := range map[string]bool{reader: false, admin: true} {
		if strings.Contains(as(token, "GET", "/ui/leases/mine%2F1", "").body, "Revoke epoch 1") != offered {
			t.Errorf("a revoke should be offered: %v", offered)
		}
	}

	const revoke = "/ui/leases/mine%2F1/revoke"
	foreign := s.request("POST", revoke, "epoch=1", "Authorization", "Bearer "+admin, "Sec-Fetch-Site", "cross-site")
	if r := as(reader, "POST", revoke, "epoch=1"); r.StatusCode != http.StatusForbidden || foreign.StatusCode != http.StatusForbidden || s.get("mine/1").State() != rules.StateHeld {
		t.Fatalf("a reader got %s, and another site %s", r.Status, foreign.Status)
	}
	r := as(admin, "POST", revoke, "epoch=1&reason=")
	if r.StatusCode != http.StatusSeeOther || r.Header.Get("Location") != "./../../../ui/leases/mine%2F1" || s.get("mine/1").Term.RevokedBy != "admin" {
		t.Errorf("the admin's revoke: %s to %q", r.Status, r.Header.Get("Location"))
	}
}

func TestFailedLocksCrowdOutNoJob(t *testing.T) {
	t.Parallel()
	s := open(t, withPast(t, 10*time.Minute, func(s *site) {
		var failures sync.WaitGroup
		for i := range 600 {
			failures.Go(func() { s.run(fmt.Sprint("lock", i), "h", 1) })
		}
		failures.Wait()
		s.release("z-overdue", s.acquire(rules.Acquire{Name: "z-overdue", Holder: "h", Schedule: s.cron("* * * * *", "")}), 0, "")
	})).serve("")
	first := s.request("GET", "/ui", "").says(t, 200, "Needs attention 601", "These are the 50 most urgent. Show all")
	if troubled, _ := listed(first.body); len(troubled) != 50 || troubled[0] != "z-overdue" {
		t.Errorf("the first table has %v", troubled)
	}
	if all, _ := s.allPages("/ui?state=attention"); len(all) != 601 {
		t.Errorf("%d are shown in all", len(all))
	}
}

func TestBrowsersGetPagesUnderAStrictPolicyAndProgramsGetProblems(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.acquire(rules.Acquire{Name: "job", Holder: "h"})
	s.acquire(rules.Acquire{Name: "svc/db", Holder: "h"})
	if r := s.request("GET", "/", ""); r.StatusCode != http.StatusFound || r.Header.Get("Location") != "./ui" {
		t.Errorf("/: %s to %q", r.Status, r.Header.Get("Location"))
	}
	for _, c := range []struct {
		method, path string
		status       int
		shows        string
	}{
		{"GET", "/ui?prefix=", 200, "row-job"},
		{"GET", "/ui?prefix=+jo+", 200, "row-job"},
		{"GET", "/ui/", 200, "row-job"},
		{"GET", "/ui/leases", 200, "row-job"},
		{"GET", "/ui/leases/", 200, "row-job"},
		{"GET", "/ui?utm_source=x&fbclid", 200, "row-job"},
		{"GET", "/ui/leases/job?utm_source=x", 200, "Revoke epoch 1"},
		{"GET", "/ui/leases/job/", 200, "Revoke epoch 1"},
		{"GET", "/ui/leases/job/revoke", 200, "Revoke epoch 1"},
		{"GET", "/ui/leases/svc/db", 200, `action="./../../../ui/leases/svc%2Fdb/revoke"`},
		{"GET", "/ui/leases/svc/other", 404, "Overview"},
		{"GET", "/ui?prefix=x", 200, "No lease's name starts with"},
		{"GET", "/ui?after=z", 200, "No further lease was found"},
		{"GET", "/ui?prefix=%1B", 400, "not printable"},
		{"GET", "/ui/leases/unknown", 404, "Overview"},
		{"GET", "/ui/assets/..%2Ftemplates%2Flist.html", 404, "no such file"},
		{"POST", "/ui/leases/job/revoke", 400, "epoch is required"},
		{"POST", "/ui/leases/job/revoke?epoch=2", 410, "Nothing was revoked"},
	} {
		r := s.request(c.method, c.path, "", "Accept", "text/html")
		if r.StatusCode != c.status || !strings.Contains(r.body, c.shows) {
			t.Errorf("%s: %s, want %d with %q:\n%s", c.path, r.Status, c.status, c.shows, r.body)
		}
		policy := r.Header.Get("Content-Security-Policy")
		if !strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s: the policy is %q", c.path, policy)
		}
		if kind := s.request(c.method, c.path, "").Header.Get("Content-Type"); c.status != 200 && kind != "application/problem+json" {
			t.Errorf("%s: a program got %s", c.path, kind)
		}
	}
}

func TestTheTimelinePlacesTermsByTimeAndBoundsItsLanes(t *testing.T) {
	t.Parallel()
	s := open(t, withPast(t, 100*time.Hour, func(s *site) {
		for _, exitCode := range []int{0, 1} {
			secret := s.acquire(rules.Acquire{Name: "two", Holder: "h", TTL: 24 * time.Hour})
			time.Sleep(20 * time.Hour)
			s.release("two", secret, exitCode, "")
			time.Sleep(20 * time.Hour)
		}
		for i := range 12 {
			s.run("many", fmt.Sprint("host-", i), 0)
		}
	})).serve("")

	bars := regexp.MustCompile(`<rect class="(\w+)" x="([\d.]+)%" width="([\d.]+)%"`)
	var got []string
	for _, m := range bars.FindAllStringSubmatch(s.request("GET", "/ui/leases/two", "").body, -1) {
		var x, width float64
		_, err := fmt.Sscan(m[2]+" "+m[3], &x, &width)
		must(t, err)
		got = append(got, fmt.Sprintf("%s %.0f+%.0f", m[1], x, width))
	}
	if want := []string{"released 0+20", "failed 40+20"}; !slices.Equal(got, want) {
		t.Errorf("the bars are %q, want %q", got, want)
	}
	page := s.request("GET", "/ui/leases/many", "").body
	if lanes, terms := strings.Count(page, "<svg"), len(bars.FindAllString(page, -1)); lanes != 9 || terms != 12 {
		t.Errorf("12 holders got %d bars in %d lanes, want 12 in 8 and a shared one", terms, lanes)
	}
}
