package cron

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/runner/crontab"
	"github.com/leasesvc/leasesvc/internal/server/alerts"
	"github.com/leasesvc/leasesvc/internal/server/app"
	"github.com/leasesvc/leasesvc/internal/server/store"
	"github.com/leasesvc/leasesvc/internal/server/store/sqlite"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// A world is the real service and real daemons on a fake clock, which begins at
// midnight on 1 January 2000. Only the processes of jobs are imitated: a command
// is "sleep" and a duration, or "fail", which fails at its first attempt.
type world struct {
	*testing.T
	app   *app.App
	admin *leasesvc.Client
	down  atomic.Bool
	// databaseSkew is added to the time that the service tells.
	databaseSkew atomic.Int64
	// tellsNoTime drops the header with the time, as a proxy may.
	tellsNoTime atomic.Bool

	mu      sync.Mutex
	runs    []run
	running map[string]bool
	dice    *rand.Rand
	started []*host
	alerts  []alert
	// perform, if set, takes the place of the commands.
	perform func(ctx context.Context, h *host, start Start) error
}

// A run is one start of a job's command.
type run struct {
	name     string
	tick, at time.Time
	host     *host
	stopped  bool
}

func inWorld(t *testing.T, test func(w *world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, running: map[string]bool{}, dice: rand.New(rand.NewPCG(1, 2))}
		db := must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "db"), true))
		must(db.AddTarget(t.Context(), alerts.Target{Name: "all", Format: alerts.Slack, URL: "http://localhost:1"}))
		w.app = app.New(alertTap{db, w}, app.Config{NoAuth: true, NoBackground: true})
		t.Cleanup(w.app.Close)
		w.admin = (&host{world: w}).newClient()
		test(w)
	})
}

type alert struct {
	alerts.Message
	at time.Time
}

// An alertTap keeps the alerts for the test, so that none is sent.
type alertTap struct {
	store.Store
	world *world
}

func (tap alertTap) CommitSweep(ctx context.Context, sweep alerts.Sweep) (bool, error) {
	messages := sweep.Messages
	sweep.Messages = nil
	landed, err := tap.Store.CommitSweep(ctx, sweep)
	tap.world.mu.Lock()
	defer tap.world.mu.Unlock()
	for _, m := range messages {
		if landed {
			tap.world.alerts = append(tap.world.alerts, alert{m, time.Now()})
		}
	}
	return landed, err
}

// sweep looks for alerts at that pace, until the test ends.
func (w *world) sweep(every time.Duration) {
	var sweeper sync.WaitGroup
	w.Cleanup(sweeper.Wait)
	sweeper.Go(func() {
		for ctx := w.Context(); ; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(every):
			}
			if !w.down.Load() {
				_ = w.app.Sweep(ctx) // it fails only as the test ends
			}
		}
	})
}

// wantAlerts takes the alerts since the last call, such as "g/job overdue, g/job recovered", and returns their texts.
func (w *world) wantAlerts(want string) (texts string) {
	w.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	var got []string
	for _, a := range w.alerts {
		got, texts = append(got, a.Lease+" "+strings.TrimPrefix(string(a.Type), "lease.")), texts+a.Body+"\n"
	}
	if w.alerts = nil; strings.Join(got, ", ") != want {
		w.Errorf("at %v the alerts are %q, want %q:\n%s", time.Now(), got, want, texts)
	}
	return texts
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// at is a time of the first day, such as "03:00:00".
func at(clock string) time.Time { return must(time.Parse(time.DateTime, "2000-01-01 "+clock)) }

func (w *world) until(t time.Time) {
	time.Sleep(time.Until(t))
	synctest.Wait()
}

func (w *world) runsOf(name string) []run {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.runs), func(r run) bool { return r.name != name })
}

// wantTicks takes the ticks of the first day that a job has run, such as "03:00 03:05".
func (w *world) wantTicks(name, want string) {
	w.Helper()
	var got []string
	for _, r := range w.runsOf(name) {
		got = append(got, r.tick.Format("15:04"))
	}
	if got := strings.Join(got, " "); got != want {
		w.Errorf("%s ran the ticks %q, want %q", name, got, want)
	}
}

func (w *world) get(name string) leasesvc.Lease { return must(w.admin.Get(w.Context(), name)) }

// A host runs one daemon, and is its launcher, its network and its log.
type host struct {
	world  *world
	client *leasesvc.Client
	// skew is how far the host's clock is ahead.
	skew      atomic.Int64
	cutOff    atomic.Bool
	lacksUser atomic.Bool
	content   atomic.Pointer[string]
	hup       chan os.Signal
	name      string
	// draining ends at the first signal, and running at the second.
	draining, running context.Context
	term, stopJobs    context.CancelFunc
	// drained is what Drain ends.
	drained    context.Context
	endDrained context.CancelFunc
	daemon     sync.WaitGroup
	// refusal is why the daemon would not start.
	refusal error

	mu  sync.Mutex
	log strings.Builder
}

func (w *world) start(content string, skew time.Duration) *host {
	return w.startIn("UTC", content, skew)
}

// startIn starts a daemon on a host with that zone.
func (w *world) startIn(zone, content string, skew time.Duration) *host {
	return w.startOn(fmt.Sprint("host-", len(w.started)+1), zone, content, skew)
}

func (w *world) startOn(name, zone, content string, skew time.Duration) *host {
	h := &host{world: w, name: name, hup: make(chan os.Signal, 1)}
	h.client = h.newClient()
	h.skew.Store(int64(skew))
	h.write(content)
	h.running, h.stopJobs = context.WithCancel(w.Context())
	h.draining, h.term = context.WithCancel(h.running)
	h.drained, h.endDrained = context.WithCancel(h.running)
	h.daemon.Go(func() {
		h.refusal = Run(h.draining, h.running, Config{
			Group: "g", Host: name, Client: h.client, Launcher: h, Log: slog.New(slog.NewTextHandler(h, nil)),
			Read: h.read, Reload: h.hup, RetryFor: DefaultRetryFor, CatchUp: rules.DefaultCatchUp, HostClock: h.now,
			Parse: func(content string) (*crontab.File, error) { return parseIn(zone, content) },
		})
		if h.refusal != nil && !strings.Contains(content, "typo") {
			w.Error(h.refusal)
		}
	})
	w.Cleanup(h.stop)
	w.started = append(w.started, h)
	return h
}

func parseIn(zone, content string) (*crontab.File, error) {
	return crontab.Parse(content, crontab.Options{Group: "g", HostZone: func() (string, error) { return zone, nil }, ParseRun: parseRun})
}

// parseRun knows only --attempts, and a line that calls `run` with a name and no flags.
func parseRun(words []string) (crontab.RunLine, error) {
	return crontab.RunLine{Args: slices.DeleteFunc(slices.Clone(words), func(w string) bool { return w[0] == '-' || w == "2" }), Given: func(string) bool { return false }}, nil
}

// stop sends two signals, and waits.
func (h *host) stop() {
	h.stopJobs()
	h.daemon.Wait()
}

// drain sends one signal, and waits.
func (h *host) drain() {
	h.term()
	h.daemon.Wait()
}

func (h *host) Drain() { h.endDrained() }

func (h *host) now() time.Time { return time.Now().Add(time.Duration(h.skew.Load())) }

func (h *host) write(content string) { h.content.Store(&content) }

func (h *host) read() (string, error) {
	if content := h.content.Load(); content != nil {
		return *content, nil
	}
	return "", os.ErrNotExist
}

func (h *host) reloadNow(content string) {
	h.write(content)
	h.hup <- syscall.SIGHUP
}

// kill leaves the host's terms to expire.
func (h *host) kill() {
	h.cutOff.Store(true)
	h.stopJobs()
}

func (h *host) Write(line []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.log.Write(line)
}

func (h *host) wantLogged(text string, times int) {
	h.world.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	if got := strings.Count(h.log.String(), text); got != times {
		h.world.Errorf("%q was logged %d times, want %d:\n%s", text, got, times, &h.log)
	}
}

func (h *host) newClient() *leasesvc.Client {
	return must(leasesvc.New(leasesvc.Config{URLs: []string{"http://localhost:1"}, Transport: h}))
}

func (h *host) RoundTrip(r *http.Request) (*http.Response, error) {
	if h.world.down.Load() || h.cutOff.Load() {
		return nil, syscall.ECONNREFUSED
	}
	var body io.Reader
	if r.Body != nil {
		body = r.Body
	}
	request := httptest.NewRequestWithContext(r.Context(), r.Method, r.URL.String(), body)
	request.Header = r.Header
	recorder := httptest.NewRecorder()
	h.world.app.ServeHTTP(recorder, request)
	response := recorder.Result()
	if told, err := time.Parse(time.RFC3339, response.Header.Get("Lease-Clock")); err == nil {
		response.Header.Set("Lease-Clock", told.Add(time.Duration(h.world.databaseSkew.Load())).Format(time.RFC3339Nano))
	}
	if h.world.tellsNoTime.Load() {
		response.Header.Del("Lease-Clock")
	}
	return response, nil
}

func (h *host) Check([]*crontab.Job) error {
	if h.lacksUser.Load() {
		return errors.New("unknown user")
	}
	return nil
}

func (h *host) Launch(ctx context.Context, start Start) {
	if start.Job.Kind != crontab.Leased {
		_ = h.work(ctx, start, 1)
		return
	}
	w := h.world
	w.mu.Lock()
	delay := time.Duration(1+w.dice.IntN(50)) * time.Millisecond // so that each host wins some ticks
	w.mu.Unlock()
	time.Sleep(delay)
	options := leasesvc.Options{
		Holder: h.name, Tick: start.Tick, Triggered: start.Triggered, Line: start.Job.Digest(), RetryFor: start.RetryFor,
		TTL: rules.RunTTL(start.Job.Schedule, time.Now()), RenewEvery: rules.RunRenewEvery,
	}
	if slices.Contains(start.Job.Flags, "--attempts") {
		options.Attempts, options.AwaitAttempt = 2, true
	}
	if start.onSchedule() {
		options.Schedule = start.Job.Schedule.String()
		options.Timezone, options.DefaultTimezone = start.Job.Zones()
	}
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	stillWanted := context.AfterFunc(h.drained, giveUp)
	defer stillWanted()
	err := h.client.Do(ctx, start.Job.Name, options, func(ctx context.Context, term *leasesvc.Term) error {
		if !stillWanted() {
			term.SetResult(leasesvc.Result{Unstarted: true})
			return nil
		}
		if start.Tick = term.Tick(); w.perform != nil {
			return w.perform(ctx, h, start)
		}
		return h.work(ctx, start, term.Attempt())
	})
	if errors.Is(err, leasesvc.ErrInvalid) {
		w.Errorf("the service refused %+v: %v", start, err)
	}
}

func (h *host) work(ctx context.Context, start Start, attempt int) (err error) {
	w, name := h.world, start.Job.Name
	w.mu.Lock()
	if w.running[name] {
		w.Errorf("%s overlaps itself at %v", name, time.Now())
	}
	w.running[name] = true
	w.runs = append(w.runs, run{name: name, tick: start.Tick, at: time.Now(), host: h})
	index := len(w.runs) - 1
	w.mu.Unlock()

	var span string
	_, _ = fmt.Sscanf(start.Job.Command, "sleep %s", &span)
	lasts, _ := time.ParseDuration(span)
	select {
	case <-ctx.Done():
	case <-time.After(max(lasts, time.Millisecond)):
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running[name], w.runs[index].stopped = false, ctx.Err() != nil
	if start.Job.Command == "fail" && attempt == 1 {
		return errors.New("failed")
	}
	return nil
}

// named gives each pair of a name and a line its comment.
func named(pairs ...string) string {
	var content strings.Builder
	for pair := range slices.Chunk(pairs, 2) {
		content.WriteString("# lease: " + pair[0] + "\n" + pair[1] + "\n")
	}
	return content.String()
}
