package dashboard_test

import (
	"slices"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/lease/rules"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

func TestAnUnreadableRowCostsOnlyItsOwnLine(t *testing.T) {
	t.Parallel()
	s := open(t, testdb.URL(t)).serve("")
	for _, name := range []string{"bad", "good"} {
		s.release(name, s.acquire(rules.Acquire{Name: name, Holder: "h", Schedule: s.cron("@yearly", "")}), 0, "")
	}
	s.acquire(rules.Acquire{Name: "bad-held", Holder: "h"})
	testdb.Exec(t, s.database, `UPDATE leasesvc.leases SET state = '\x01', version = version + 1 WHERE name LIKE 'bad%'`)

	list := s.visit("GET", "/ui", "").says(t, 200, "bad unreadable This row cannot be read", "repair it with 'leasesvc forget'")
	if troubled, others := listed(list.body); !slices.Equal(troubled, []string{"bad", "bad-held"}) || !slices.Contains(others, "good") {
		t.Errorf("the tables have %v and %v", troubled, others)
	}
	s.visit("GET", "/ui/leases/bad", "").says(t, 200, "unreadable", "repair it with 'leasesvc forget'").omits(t, "Pause…")
	s.visit("GET", "/ui/leases/bad-held", "").says(t, 200, "unreadable held", "Holder h")
	s.visit("GET", "/metrics", "").
		says(t, 200, "leasesvc_database_up 1", `leasesvc_lease_trouble{lease="bad",trouble="unreadable"} 1`, `leasesvc_lease_overdue{lease="good"} 0`).
		omits(t, "leasesvc_unreadable_rows_total 0", `leasesvc_lease_overdue{lease="bad"}`)

	must(t, s.service.Forget(t.Context(), "bad", ""))
	s.visit("GET", "/metrics", "").says(t, 200).omits(t, `lease="bad"`)
}

func TestATickThatIsDatedInTheFutureIsTrouble(t *testing.T) {
	t.Parallel()
	s := open(t, withPast(t, -24*time.Hour, func(s *site) {
		s.release("job", s.acquire(rules.Acquire{Name: "job", Holder: "h", Schedule: s.cron("@hourly", "")}), 0, "")
	})).serve("")
	s.visit("GET", "/ui", "").says(t, 200, "Needs attention", "UTC future")
	s.visit("GET", "/metrics", "").says(t, 200, `leasesvc_lease_trouble{lease="job",trouble="future"} 1`)
	s.visit("GET", "/ui/leases/job", "").says(t, 200, "dated in the future", "leasesvc recover").omits(t, "Run again")
}
