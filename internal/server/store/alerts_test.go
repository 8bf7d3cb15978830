package store_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/internal/server/alerts"
)

func TestOfOverlappingSweepsOneLandsAndItsQueueIsBoundedAndOrdered(t *testing.T) {
	eachStore(t, func(t *testing.T, url func(testing.TB) string) {
		ctx, db := t.Context(), open(t, url(t))
		must(t, alerts.Add(ctx, db, alerts.Target{Name: "pager"}))
		before, err := db.AlertOverview(ctx)
		must(t, err)
		id, sweep := before.Targets[0].ID, alerts.Sweep{Serial: before.Serial}
		for i := range alerts.MaxQueued + 2 {
			sweep.Messages = append(sweep.Messages, alerts.Message{Target: id, Lease: fmt.Sprint(i % 2), Body: fmt.Sprintf(`"\'%d`, i)})
		}
		for _, want := range []bool{true, false} {
			if landed, err := db.CommitSweep(ctx, sweep); err != nil || landed != want {
				t.Fatalf("landed: %v, %v; want %v", landed, err, want)
			}
			sweep.Messages = sweep.Messages[:1]
		}
		first, err := db.DueMessages(ctx, id, 2)
		must(t, err)
		must(t, db.RecordDelivery(ctx, alerts.Delivery{
			Target: id, Postponed: map[int64]time.Duration{first[0].Serial: 4 * time.Minute}, Sent: []int64{first[1].Serial}, Error: "HTTP 500",
		}))
		due, err := db.DueMessages(ctx, id, 2)
		must(t, err)
		if len(due) != 2 || due[0].Body != `"\'5` || due[1].Body != `"\'7` {
			t.Errorf("due: %+v", due)
		}
		target, err := alerts.Find(ctx, db, "pager")
		if err != nil || target.Queued != alerts.MaxQueued-1 || target.Dropped != 2 || !target.Failing() {
			t.Errorf("the target is %+v, %v", target, err)
		}
		must(t, db.RemoveTarget(ctx, "pager"))
		if due, err := db.DueMessages(ctx, id, 1); err != nil || len(due) > 0 {
			t.Errorf("after the removal: %v, %v", due, err)
		}
	})
}
