package sharing

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

const (
	eventCount = 10_000
	// workersPerServer deliver each event once to their server, at about the same time as the others' do.
	workersPerServer = 200
)

// An event records what its three deliveries saw.
type event struct {
	number int

	mu        sync.Mutex
	started   []int64  // the epochs whose work began
	finished  []int64  // those whose work ended well
	succeeded []int64  // those whose release was acknowledged as well
	results   []string // what came with each answer "done"
}

func (e *event) name() string { return fmt.Sprint("event/", e.number) }

func (e *event) record(list *[]int64, epoch int64) (count int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	*list = append(*list, epoch)
	return len(*list)
}

var errHandler = errors.New("the handler failed")

// handle makes one try. One event in 20 fails at first, and at one in 100 a consumer dies with the lease.
func (e *event) handle(ctx context.Context, client *leasesvc.Client, dies bool) error {
	if dies {
		grant, err := client.Acquire(ctx, e.name(), leasesvc.Options{Once: true, TTL: time.Second})
		if err != nil {
			return err
		}
		e.record(&e.started, grant.Epoch)
		return errHandler
	}
	var epoch int64
	err := client.Do(ctx, e.name(), leasesvc.Options{Once: true}, func(_ context.Context, term *leasesvc.Term) error {
		epoch = term.Epoch()
		if e.record(&e.started, epoch) == 1 && e.number%20 == 1 {
			return errHandler
		}
		e.record(&e.finished, epoch)
		term.SetResult(leasesvc.Result{Checkpoint: new(strconv.FormatInt(epoch, 10))})
		return nil
	})
	if err == nil {
		e.record(&e.succeeded, epoch)
	}
	return err
}

// deliver goes on, as a message queue does, until the event is handled or known to be done.
func (e *event) deliver(ctx context.Context, client *leasesvc.Client) error {
	for try := 0; ; try++ {
		err := e.handle(ctx, client, try == 0 && e.number%100 == 0)
		if refusal, ok := errors.AsType[*leasesvc.Error](err); ok && errors.Is(err, leasesvc.ErrDone) {
			e.mu.Lock()
			defer e.mu.Unlock()
			e.results = append(e.results, refusal.Checkpoint)
			return nil
		}
		expected := []error{errHandler, leasesvc.ErrHeld, leasesvc.ErrLost, leasesvc.ErrUnreleased}
		if !slices.ContainsFunc(expected, func(e error) bool { return errors.Is(err, e) }) {
			return err
		}
		time.Sleep(min(time.Duration(try+1)*50*time.Millisecond, time.Second))
	}
}

// check requires that the last term to start is the only one that was recorded as done.
func (e *event) check() error {
	slices.Sort(e.started)
	if len(e.started) == 0 || len(slices.Compact(slices.Clone(e.started))) != len(e.started) {
		return errors.New("it never started, or started twice in one term")
	}
	last := e.started[len(e.started)-1]
	switch {
	case !slices.Contains(e.finished, last):
		return errors.New("it is done, though its last term did not finish")
	case slices.ContainsFunc(e.succeeded, func(epoch int64) bool { return epoch != last }):
		return errors.New("it started again after a success")
	case len(e.results) < 2 || slices.ContainsFunc(e.results, func(result string) bool { return result != strconv.FormatInt(last, 10) }):
		return errors.New("the other deliveries did not get the last term's result")
	}
	return nil
}

// G12
func TestTenThousandEventsDeliveredThreeTimesAreEachDoneOnce(t *testing.T) {
	database := testdb.NewCluster(t)
	s := newSite(t, database.URL())
	events := make([]event, eventCount)
	for i := range events {
		events[i].number = i
	}
	var (
		delivered  atomic.Int64
		delivering sync.WaitGroup
	)
	defer t.Cleanup(delivering.Wait) // before the clients are closed
	for server := range s.servers {
		var next atomic.Int64
		// With one URL, a consumer stays with its server, and waits for it after a crash.
		client := s.connect(s.servers[server].URL)
		for range workersPerServer {
			delivering.Go(func() {
				for i := next.Add(1) - 1; i < eventCount && t.Context().Err() == nil; i = next.Add(1) - 1 {
					if err := events[i].deliver(t.Context(), client); err != nil && t.Context().Err() == nil {
						t.Errorf("event %d: %v", i, err)
						return
					}
					delivered.Add(1)
				}
			})
		}
	}

	crashPostgres := func() { database.Crash(); database.Start() }
	crashes := []func(){s.servers[0].Restart, s.servers[1].Restart, crashPostgres, s.servers[2].Restart, s.servers[0].Restart}
	for i, crash := range crashes {
		s.eventually("more events are delivered", func() bool { return int(delivered.Load()) >= 3*eventCount*(i+1)/(len(crashes)+1) })
		crash()
	}
	s.eventually("every event is delivered", func() bool { return delivered.Load() == 3*eventCount })

	var starts, repeats, faults int
	for i := range events {
		e := &events[i]
		if err := e.check(); err != nil {
			t.Errorf("%s: %v: started %v, finished %v, succeeded %v, results %q", e.name(), err, e.started, e.finished, e.succeeded, e.results)
			if faults++; faults == 5 {
				return
			}
		}
		starts, repeats = starts+len(e.started), repeats+len(e.finished)-1
	}
	t.Logf("%d events took %d starts; %d finished again because a release was lost", eventCount, starts, repeats)
}
