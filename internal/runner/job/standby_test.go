package job

import (
	"context"
	"fmt"
	"testing"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/clients/go/leasesvctest"
	"github.com/leasesvc/leasesvc/internal/runner/supervise"
)

type warnings struct {
	Reporter
	said []string
}

func (w *warnings) Warn(message string) { w.said = append(w.said, message) }

// On a starved host, the guard may act on a deadline that a renewal has just moved.
func TestAStandbyQueuesAgainWhenOnlyItsGuardTookTheTermForLost(t *testing.T) {
	report := &warnings{}
	j := &job{Spec: Spec{Name: "job", Standby: true}, client: leasesvctest.NewLocal(t).Client(), report: report}
	terms := 0
	err := j.standBy(t.Context(), leasesvc.Options{}, func(_ context.Context, term *leasesvc.Term) error {
		if terms++; terms == 1 {
			return fmt.Errorf("%w: %w", leasesvc.ErrLost, supervise.ErrTooLate)
		}
		ending, _ := j.conclude(tenure{own: term}, supervise.Result{Killed: terms == 2}, nil)
		j.ending = &ending
		return nil
	})
	if err != nil || terms != 3 || len(report.said) != 2 {
		t.Errorf("it ended with %v after %d terms, and said %q", err, terms, report.said)
	}
}
