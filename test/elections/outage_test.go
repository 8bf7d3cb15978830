package elections

import (
	"context"
	"errors"
	"os/exec"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

// G7
func TestAWrongKeyADeadDatabaseAndADeadServerAreNeverAQuietSkip(t *testing.T) {
	t.Parallel()
	cluster := testdb.NewCluster(t)
	key := string(must(exec.Command(testbin.Path(t), "keys", "create", "app", "--database", cluster.URL()).Output()))
	server := testbin.Serve(t, cluster.URL())

	try := func(key string, want error) {
		t.Helper()
		client := must(leasesvc.New(leasesvc.Config{URLs: []string{server.URL}, APIKey: key, RetryFor: time.Second}))
		defer client.Close()
		var ran bool
		err := client.Do(t.Context(), name, leasesvc.Options{}, func(context.Context, *leasesvc.Term) error {
			ran = true
			return nil
		})
		if !errors.Is(err, want) || ran != (want == nil) {
			t.Errorf("got %v and ran = %v, want %v", err, ran, want)
		}
	}
	try(key, nil)
	try("", leasesvc.ErrDenied)
	try("not-the-key", leasesvc.ErrDenied)
	cluster.Stop()
	try(key, leasesvc.ErrUnavailable)
	server.Kill()
	try(key, leasesvc.ErrUnavailable)
}

// G8
func TestALeaderOutlastsARestartOfEveryServer(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	leader := s.campaign(s.clients[0], leasesvc.Options{Holder: "leader"})
	term := next(s, leader.leads)
	for _, server := range s.servers {
		server.Kill()
	}
	_, renewed := term.Deadline()
	next(s, s.traffic.unanswered)
	s.servers[1].Restart()
	next(s, renewed)
	if _, err := s.clients[1].Check(s.ctx, name, 1); err != nil || term.Err() != nil {
		t.Errorf("the server says %v, and the leader %v", err, term.Err())
	}
}
