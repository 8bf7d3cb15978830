package leasesvc

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// openAtOnce is how many requests a lane sends before it starts to gather
	// calls. With two, the server decides one while the other travels.
	openAtOnce = 2
	// A batch is sent at once when it has this many entries, or this many bytes.
	fullBatchEntries = 1000
	fullBatchBytes   = 256 << 10
)

// errand is one try, as its sender sees it.
type errand struct {
	ctx     context.Context // ends once the caller has taken the answer in, or has left
	request *request
	// report never blocks. An errSilent may be followed by another report.
	report func(*reply, error)
}

func (c *Client) sendAlone(e *endpoint, job errand) {
	job.report(c.exchange(job.ctx, e, job.request, answerLimit, func() { job.report(nil, errSilent) }))
}

// lane gathers the calls that overlap into requests to /batch, since one HTTP
// exchange costs more than the operation that it carries.
type lane struct {
	mu      sync.Mutex
	open    int
	waiting *gathering
	// refusedAt is when a request to /batch last got something other than its results.
	refusedAt time.Time
}

// gathering is the errands that travel in one request.
type gathering struct {
	errands []errand
	entries [][]byte
	size    int
	overdue *time.Timer
	// ctx ends with the request.
	ctx    context.Context
	cancel context.CancelFunc
}

// share sends an errand, at once if its lane has room, and otherwise with the
// next batch. It then returns a context that ends with that batch.
func (c *Client) share(e *endpoint, job errand) context.Context {
	l := &e.changes
	if job.request.op == opRenew {
		l = &e.renewals
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open < openAtOnce || time.Since(l.refusedAt) < noBatchMemory {
		c.launch(e, l, func() { c.sendAlone(e, job) })
		return nil
	}
	entry := job.request.fields.entry(job.request.op, job.request.name)
	if entry == nil {
		go c.sendAlone(e, job)
		return nil
	}
	g := l.waiting
	if g == nil {
		g = c.startGathering(e, l)
	}
	g.errands, g.entries, g.size = append(g.errands, job), append(g.entries, entry), g.size+len(entry)
	if len(g.errands) == fullBatchEntries || g.size >= fullBatchBytes {
		c.dispatch(e, l)
	}
	return g.ctx
}

func (c *Client) startGathering(e *endpoint, l *lane) *gathering {
	g := &gathering{}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.overdue = time.AfterFunc(longestGathering, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.waiting == g {
			c.dispatch(e, l)
		}
	})
	l.waiting = g
	return g
}

// dispatch sends what is waiting. The caller holds the lane's lock.
func (c *Client) dispatch(e *endpoint, l *lane) {
	g := l.waiting
	l.waiting = nil
	g.overdue.Stop()
	c.launch(e, l, func() { c.sendTogether(e, l, g) })
}

// launch takes up room in the lane while send runs. The caller holds the lane's lock.
func (c *Client) launch(e *endpoint, l *lane, send func()) {
	l.open++
	go func() {
		send()
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.open--; l.open < openAtOnce && l.waiting != nil {
			c.dispatch(e, l)
		}
	}()
}

func (c *Client) sendTogether(e *endpoint, l *lane, g *gathering) {
	defer g.cancel()
	g.dropAbandoned()
	if len(g.errands) < 2 {
		for _, job := range g.errands {
			c.sendAlone(e, job)
		}
		return
	}
	go g.endWhenAbandoned()
	answer, err := c.exchange(g.ctx, e, postEntries("/batch", "requests", g.entries), answerLimit, func() { g.reportAll(nil, errSilent) })
	if err != nil || answer.status == http.StatusUnauthorized || answer.status >= http.StatusInternalServerError && answer.isProblem() {
		g.reportAll(answer, err)
		return
	}
	results := answer.results(len(g.errands))
	if results == nil {
		// A proxy may not pass this route on.
		l.mu.Lock()
		l.refusedAt = time.Now()
		l.mu.Unlock()
		for _, job := range g.errands {
			go c.sendAlone(e, job)
		}
		return
	}
	for i, job := range g.errands {
		job.report(&reply{status: answer.status, result: &results[i]}, nil)
	}
	// Callers often call again at once. While this request still counts as open,
	// they gather, where the first of them would otherwise leave alone.
	g.cancel()
	for _, job := range g.errands {
		<-job.ctx.Done()
	}
}

// dropAbandoned leaves out the errands whose callers gave up while they waited.
func (g *gathering) dropAbandoned() {
	for i, job := range slices.Backward(g.errands) {
		if job.ctx.Err() != nil {
			g.errands, g.entries = slices.Delete(g.errands, i, i+1), slices.Delete(g.entries, i, i+1)
		}
	}
}

// endWhenAbandoned breaks the request off once nobody waits for its answer.
func (g *gathering) endWhenAbandoned() {
	for _, job := range g.errands {
		select {
		case <-job.ctx.Done():
		case <-g.ctx.Done():
			return
		}
	}
	g.cancel()
}

func (g *gathering) reportAll(answer *reply, err error) {
	for _, job := range g.errands {
		job.report(answer, err)
	}
}
