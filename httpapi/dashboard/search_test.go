package dashboard_test

import (
	"fmt"
	"html"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/internal/server/keys"
	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

func (s *site) search(query string) string {
	_, found := listed(s.visit("GET", "/ui?"+query, "").body)
	return strings.Join(found, " ")
}

func TestSearchFindsAnyPartOfANameInAnyCase(t *testing.T) {
	t.Parallel()
	for _, database := range []string{newDatabase(t), testdb.URL(t)} {
		s := open(t, database).serve("")
		s.expect("shop/backup", "@daily", "")
		for _, name := range []string{"Größe/ÉTÉ", "夜間/処理", "100%", "a_b", "axb", `c\d`, "two words"} {
			s.run(name, "h", 0)
		}
		s.once("charge/evt_Backup7")
		for typed, want := range map[string]string{
			"backup": "shop/backup charge/evt_Backup7", "Shop": "shop/backup", "\u00a0\ufeffP/B\u200b\t": "shop/backup", "two\u00a0words": "two words",
			"été": "Größe/ÉTÉ", "GRÖ": "Größe/ÉTÉ", "grä": "", "処": "夜間/処理", "%": "100%", "a_": "a_b", `\`: `c\d`, "' OR 1=1": "",
		} {
			if got := s.search("q=" + url.QueryEscape(typed)); got != want {
				t.Errorf("%.6s: %q finds %q, want %q", database, typed, got, want)
			}
		}
	}
}

func TestSearchFiltersByState(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *site) {
		for _, name := range []string{"g/failed", "g/missed", "g/paused", "g/running", "g/succeeded"} {
			s.expect(name, "0 1 * * *", "")
		}
		s.pause("g/paused", "", 0)
		sleepUntil(1, 0)
		s.runTick("g/failed", "h", 0, 1, "")
		s.runTick("g/succeeded", "h", 0, 0, "")
		s.acquire(rules.Acquire{Name: "g/running", Holder: "h", Tick: time.Now()})
		s.acquire(rules.Acquire{Name: "leader", Holder: "h"})
		s.release("event/1", s.acquire(rules.Acquire{Name: "event/1", Holder: "h", Once: true}), 1, "")
		sleepUntil(1, 10)
		for query, want := range map[string]string{
			"state=failed": "g/failed event/1", "state=missed": "g/missed", "state=Paused": "g/paused", "state=running": "g/running leader",
			"state=running&q=lead": "leader", "state=free&q=ed&prefix=g/s": "g/succeeded",
		} {
			if got := s.search(query); got != want {
				t.Errorf("%s finds %q, want %q", query, got, want)
			}
		}
		s.visit("GET", "/ui", "").says(t, 200, "Needs attention 2", "g 5 jobs 1 failed 1 missed 1 running 1 paused")
		s.visit("GET", "/ui?state=broken", "").says(t, 400, "state must be one of attention, running")
	})
}

func TestCrowdsHideNoJobOrLeaderAndCanBeSearchedToTheirEnd(t *testing.T) {
	t.Parallel()
	s := open(t, testdb.URL(t)).serve("")
	s.once("seed/once")
	s.run("seed/lock", "h", 0)
	const crowd = 2*lease.ScanLimit + 5
	s.copyRow("seed/once", "md5(n::text)", crowd)
	s.copyRow("seed/lock", "'order/' || n", crowd)
	s.once("zz-needle")
	s.expect("shop/needle", "@daily", "")
	s.acquire(rules.Acquire{Name: "web/leader", Holder: "h"})

	s.visit("GET", "/ui", "").says(t, 200, "Nothing needs attention", "shop 1 job", "Leaders and locks at least", "web/leader held", "at least 10,000 one-use names")
	page := s.visit("GET", "/ui?q=needle", "").says(t, 200, "shop/needle", "too many names to search at once")
	links := nextLink.FindAllStringSubmatch(page.body, -1)
	rest := s.visit("GET", html.UnescapeString(links[len(links)-1][1]), "").says(t, 200, "zz-needle done")
	if rest.omits(t, "too many"); strings.Contains(rest.body, "refresh.js") {
		t.Error("a long search is repeated by each refresh")
	}
}

func TestCountsAndSearchesKeepToTheKeysPrefixes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.report("shop", "secret-host", "v1", "mine-backup", "theirs-backup")
	s.once("shop/mine-event")
	s.once("shop/theirs-event")
	token := s.key("reader", keys.Read, "shop/mine")
	for path, want := range map[string]string{
		"/ui": "shop 1 job 1 one-use name", "/ui?q=backup": "shop/mine-backup", "/ui?kind=once": "shop/mine-event", "/ui/groups/shop": "shop/mine-backup",
	} {
		s.request("GET", path, "", "Authorization", "Bearer "+token).says(t, 200, want).omits(t, "theirs", "secret-host", "1 host")
	}
}

func TestSlotsSortByNumberAndSayHowFullTheirNameIs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var want []string
	for i := range 11 {
		s.acquire(rules.Acquire{Name: "pool", Holder: "h", Slots: 12, Retain: time.Hour})
		want = append(want, fmt.Sprint("pool:slot-", i))
	}
	s.visit("GET", "/ui", "").says(t, 200, "pool 11 of 12 in use").omits(t, "slot-", "one-use")
	if _, found := listed(s.visit("GET", "/ui?q=slot", "").body); !slices.Equal(found, want) {
		t.Errorf("the slots are in the order %v", found)
	}
	s.visit("GET", "/ui/leases/pool", "").says(t, 200, "pool:slot-9 h held, epoch 1 pool:slot-10")
	if found := s.search("state=free"); found != "" {
		t.Errorf("%q is called free", found)
	}
}
