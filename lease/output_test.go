package lease_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

func (l *link) SaveOutputs(ctx context.Context, writes []lease.OutputWrite) error {
	if err := l.beforeWrite(nil); err != nil {
		return err
	}
	defer time.Sleep(l.commitTime)
	return l.Store.SaveOutputs(ctx, writes)
}

func TestJobsThatEndTogetherAllKeepTheirOutputThoughCommitsAreSlow(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, _ server) {
		const jobs = 300
		one.commitTime = 3 * time.Second
		var ending sync.WaitGroup
		for i := range jobs {
			ending.Go(func() {
				name := fmt.Sprint("job-", i)
				_, err := one.Acquire(t.Context(), ask(name, "host", 0))
				if err == nil {
					err = one.SaveOutput(t.Context(), name, "host", name, false, false)
				}
				if err != nil {
					t.Errorf("%s: %v", name, err)
				}
			})
		}
		ending.Wait()
		for i := range jobs {
			name := fmt.Sprint("job-", i)
			if o, err := one.Output(t.Context(), name, 0); o.Text != name {
				t.Fatalf("%s kept %q: %v", name, o.Text, err)
			}
		}
	})
}

func TestAnOutputWhoseCommitFailsIsAFault(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, _ server) {
		one.take("job", "host")
		thaw := one.freeze()
		saved := start(func() (rules.Status, error) {
			return rules.Status{}, one.SaveOutput(t.Context(), "job", "host", "text", false, false)
		})
		one.down.Store(true)
		thaw()
		expect(t, (<-saved).Err, lease.ErrUnavailable.Error())
	})
}

func TestAPartialOutputThatComesAfterTheReleaseIsDropped(t *testing.T) {
	twoServers(t, lease.Config{}, func(t *testing.T, one, _ server) {
		one.take("job", "host")
		save := func(text string, partial bool) string {
			err := one.SaveOutput(t.Context(), "job", "host", text, false, partial)
			o, _ := one.Output(t.Context(), "job", 0)
			return fmt.Sprint(o.Text, " ", err)
		}
		during := save("half", true)
		_, _ = one.Release(t.Context(), rules.Release{Name: "job", Secret: "host"})
		if got := fmt.Sprint(during, ", ", save("whole", false), ", ", save("half", true)); got != "half <nil>, whole <nil>, whole <nil>" {
			t.Error(got)
		}
	})
}
