package lease

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/leasesvc/leasesvc/lease/internal/batch"
	"github.com/leasesvc/leasesvc/lease/internal/fault"
	"github.com/leasesvc/leasesvc/lease/internal/waiting"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// The faults. Unlike a Refusal, none says anything about the lease (G7).
var (
	// ErrUnavailable means that the request's outcome is unknown.
	ErrUnavailable = fault.ErrUnavailable
	// ErrRejected is ErrUnavailable from a database that answered with an error.
	ErrRejected = fault.ErrRejected
	// ErrRolledBack is ErrRejected for a batch that committed nothing, for a
	// reason that may lie with a single row.
	ErrRolledBack = fault.ErrRolledBack
	// ErrOverloaded means that the request was turned away undecided.
	ErrOverloaded = fault.ErrOverloaded
	// ErrStopping answers a waiting request on a server that is shutting down.
	ErrStopping = fault.ErrStopping
	// ErrUnplaced answers a waiting request that is no longer in the queue: it
	// was withdrawn, or its server was cut off for too long.
	ErrUnplaced = fault.ErrUnplaced
)

// Config tunes a Service. The zero value of each field is usable.
type Config struct {
	// FailoverGrace is how long no term begins after lost history.
	FailoverGrace time.Duration
	// MaxPending bounds the acquires and reads that are queued for a round.
	MaxPending int
	// MaxWaiters bounds the requests that wait or watch.
	MaxWaiters int
	// Connections is how many the store has. With more rounds than that, a swap
	// would wait behind another's commit, and its decisions might grow too old.
	Connections int
	// NoBackground leaves pruning to Prune, for a process that may be frozen after any reply.
	NoBackground bool
	// Logger gets a line for each change of holder, each admin's action, and faults.
	Logger *slog.Logger
	// OnRound hears of each round: the requests in it and the writes that conflicted.
	OnRound func(requests, conflicts int)
}

// The defaults of Config.
const (
	DefaultMaxPending = 2048
	DefaultMaxWaiters = 12_000
)

// Service applies the rules to a Store. Any number may share one database.
// While nothing is asked of it, it runs nothing.
type Service struct {
	store    Store
	cfg      Config
	scope    *fault.Scope
	batcher  *batch.Batcher
	outputs  *batch.Batcher
	waiters  *waiting.Waiters
	presence *waiting.Presence
	pace     commitPace
	pruning  pruning

	// Store calls outside rounds take turns, so that they never use all the
	// connections. Each kind has its own, so that none holds up another.
	queries, writes, probes *turns

	troubleLog                   fault.Log
	failedWrites, unreadableRows atomic.Int64

	draining context.Context
	drain    context.CancelFunc
}

// NewService returns a service on the store, which stays the caller's to close.
func NewService(store Store, cfg Config) *Service {
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	cfg.MaxPending, cfg.MaxWaiters = cmp.Or(cfg.MaxPending, DefaultMaxPending), cmp.Or(cfg.MaxWaiters, DefaultMaxWaiters)
	if cfg.OnRound == nil {
		cfg.OnRound = func(int, int) {}
	}
	s := &Service{
		store: store, cfg: cfg,
		scope:   fault.NewScope(&fault.Log{Logger: cfg.Logger, Message: "database call failed"}),
		queries: newTurns(2), writes: newTurns(2), probes: newTurns(1),
		troubleLog: fault.Log{Logger: cfg.Logger, Message: "a lease needs an operator"},
	}
	s.draining, s.drain = context.WithCancel(s.scope.Context)
	s.batcher = batch.New(batch.Config{Scope: s.scope, Round: s.round, MaxPending: cfg.MaxPending, MaxRounds: cfg.Connections, Slack: s.pace.slack})
	s.outputs = batch.New(batch.Config{Scope: s.scope, Round: s.saveOutputs, MaxPending: cfg.MaxPending, MaxRounds: 1, Slack: s.pace.slack})
	s.waiters = waiting.NewWaiters(waiting.Config{Scope: s.scope, MaxWaiters: cfg.MaxWaiters, Read: s.readForWaiters, Listen: store.Listen})
	s.presence = waiting.NewPresence(s.scope, store.SyncQueue)
	return s
}

// Drain fails Ready and answers all waiting requests, now and later, with
// ErrStopping. Other requests are still served.
func (s *Service) Drain() { s.drain() }

// Close stops the service's work. Call it after the last request has returned.
func (s *Service) Close() { s.scope.Close() }

// Ready reports whether the database can serve leases through this service.
// It stays out of the rounds, since a busy or slow server is still a working one.
func (s *Service) Ready(ctx context.Context) error {
	if s.draining.Err() != nil {
		return ErrStopping
	}
	_, err := callInTurn(ctx, s, s.probes, AnswerLimit, func(ctx context.Context) (rules.Snapshot, error) { return s.read(ctx, nil) })
	return err
}

// Waiters is the number of requests that are waiting or watching.
func (s *Service) Waiters() int { return s.waiters.Len() }

// Limits is how many requests of each kind a service has room for.
type Limits struct {
	// Pending is for acquires and reads, and Urgent for renewals and releases.
	Pending, Urgent, Waiters int64
}

// Limits lets a caller share the room out among its own callers.
func (s *Service) Limits() Limits {
	return Limits{Pending: int64(s.cfg.MaxPending), Urgent: batch.MaxUrgentPending, Waiters: int64(s.cfg.MaxWaiters)}
}

// Counts is what a service has seen go wrong since it began.
type Counts struct {
	// FailedWrites is the batches of writes that ended in an error.
	FailedWrites int64
	// UnreadableRows is how often a request or a list has met such a row.
	UnreadableRows int64
	// LastCommit is how long the latest commit took.
	LastCommit time.Duration
}

// Counts is for metrics.
func (s *Service) Counts() Counts {
	s.pace.mu.Lock()
	defer s.pace.mu.Unlock()
	return Counts{FailedWrites: s.failedWrites.Load(), UnreadableRows: s.unreadableRows.Load(), LastCommit: s.pace.took}
}

// submit puts one request through a round.
func (s *Service) submit(ctx context.Context, name string, req rules.Request, class batch.Class) (rules.Status, error) {
	return s.submitCall(batch.NewCall(ctx, name, req, class))
}

func (s *Service) submitCall(c *batch.Call) (rules.Status, error) {
	s.batcher.Submit(c)
	return c.Await()
}

func refusedAs(err error, code rules.Code) bool {
	refusal := rules.RefusalOf(err)
	return refusal != nil && refusal.Code == code
}
