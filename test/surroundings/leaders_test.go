package surroundings

import (
	"context"
	"net/http"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/clients/go/fence"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

func TestALeaderAndItsStandbyOutliveAKeyRotation(t *testing.T) {
	s := newSite(t, testdb.URL(t))
	t.Parallel()
	jobs := s.newLedger()
	leader := s.start("run", "controller", "--standby", "--", "sleep", "300")
	s.await("controller", "is held", func(l leasesvc.Lease) bool { return l.State == leasesvc.StateHeld })
	standby := jobs.run("controller", "--standby")
	s.awaitCandidates("controller", 1)

	before := *s
	s.useNewKey("second")
	s.onDatabase("keys", "revoke", "first")
	for _, url := range s.urls {
		s.eventually("the old key is refused", func() bool {
			status, _ := before.send("GET", url+"/leases")
			return status == http.StatusUnauthorized
		})
	}
	refusedAt := time.Now()
	s.await("controller", "is renewed with the new key", func(l leasesvc.Lease) bool {
		renewedAt := l.ExpiresAt.Add(-time.Duration(l.TTLMillis) * time.Millisecond)
		return l.Epoch == 1 && renewedAt.After(refusedAt)
	})

	leader.Terminate()
	standby.WantExit(0)
	jobs.want("controller")
	if terms := s.history("controller"); terms[0].Outcome == "expired" {
		t.Errorf("the leader could not release: %+v", terms)
	}
}

func TestACampaignStandsAgainWhenAFenceIsFirstToNoticeAForcedRevoke(t *testing.T) {
	s := newSite(t, testdb.URL(t))
	t.Parallel()
	client := s.client()
	var led int64
	// With this TTL no renewal comes in time to notice.
	options := leasesvc.Options{TTL: time.Hour, OnError: func(error) {}}
	err := client.Campaign(t.Context(), "controller", options, func(ctx context.Context, term *leasesvc.Term) error {
		if led = term.Epoch(); led > 1 {
			return nil
		}
		_, err := client.Revoke(ctx, "controller", 1, leasesvc.RevokeOptions{Force: true})
		s.must(err)
		return fence.ErrStale
	})
	if err != nil || led != 2 {
		t.Errorf("the campaign ended in epoch %d with %v", led, err)
	}
}
