package store_test

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/leasesvc/leasesvc/lease/rules"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

func TestAGrantThatOverlapsAWithdrawalDoesNotLand(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), testdb.URL(t)
	db := open(t, url)
	candidate := rules.Candidate{Proof: rules.Proof{1}, Holder: "h"}
	_, err := db.SyncQueue(ctx, rules.QueueSync{Server: "s", Beat: 1, Joins: []rules.Join{{Name: "q", Candidate: candidate, For: time.Minute}}})
	must(t, err)
	testdb.Exec(t, url, "UPDATE leasesvc.servers SET alive_until = now() + '5 seconds'")

	withdrawal, err := pgx.Connect(ctx, url)
	must(t, err)
	defer withdrawal.Close(ctx)
	_, err = withdrawal.Exec(ctx, "BEGIN; UPDATE leasesvc.candidates SET lingers = true, withdrawn = true")
	must(t, err)

	snap, err := db.Read(ctx, nil)
	must(t, err)
	landed, err := db.Swap(ctx, rules.Swap{DecidedAt: snap.Clock, Writes: []rules.Write{{
		Record: &rules.Record{Name: "q", Version: 1, Epoch: 1, Holder: "h", WrittenAt: snap.Clock},
		Claim:  &rules.Claim{Proof: candidate.Proof, Queued: true},
	}}})
	if err != nil || landed[0] {
		t.Fatalf("the grant should conflict without waiting: %v, %v", landed, err)
	}
}
