package leasesvc

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// openAtOnce is how many requests a batcher sends before it starts to gather
	// calls. With two, the server decides one while the other travels.
	openAtOnce = 2
	// A batch is sent at once when it has this many entries, or this many bytes.
	fullBatchEntries = 1000
	fullBatchBytes   = 256 << 10
)

// pendingCall is one try, as its sender sees it.
type pendingCall struct {
	ctx     context.Context // ends once the caller has taken the answer in, or has left
	request *request
	// report never blocks. An errSilent may be followed by another report.
	report func(*reply, error)
}

func (c *Client) sendAlone(e *endpoint, p pendingCall) {
	p.report(c.exchange(p.ctx, e, p.request, answerLimit, func() { p.report(nil, errSilent) }))
}

// batcher gathers the calls that overlap into requests to /batch, since one HTTP
// exchange costs more than the operation that it carries.
type batcher struct {
	mu      sync.Mutex
	open    int
	waiting *batch
	// refusedAt is when a request to /batch last got something other than its results.
	refusedAt time.Time
}

// batch is the calls that travel in one request.
type batch struct {
	calls   []pendingCall
	entries [][]byte
	size    int
	overdue *time.Timer
	// ctx ends with the request.
	ctx    context.Context
	cancel context.CancelFunc
}

// sendOrBatch sends a call, at once if its batcher has room, and otherwise with the
// next batch. It then returns a context that ends with that batch.
func (c *Client) sendOrBatch(e *endpoint, p pendingCall) context.Context {
	q := &e.changes
	if p.request.op == opRenew {
		q = &e.renewals
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.open < openAtOnce || time.Since(q.refusedAt) < noBatchMemory {
		c.launch(e, q, func() { c.sendAlone(e, p) })
		return nil
	}
	entry := p.request.fields.entry(p.request.op, p.request.name)
	if entry == nil {
		go c.sendAlone(e, p)
		return nil
	}
	b := q.waiting
	if b == nil {
		b = c.startBatch(e, q)
	}
	b.calls, b.entries, b.size = append(b.calls, p), append(b.entries, entry), b.size+len(entry)
	if len(b.calls) == fullBatchEntries || b.size >= fullBatchBytes {
		c.dispatch(e, q)
	}
	return b.ctx
}

func (c *Client) startBatch(e *endpoint, q *batcher) *batch {
	b := &batch{}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	b.overdue = time.AfterFunc(longestBatchWait, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		if q.waiting == b {
			c.dispatch(e, q)
		}
	})
	q.waiting = b
	return b
}

// dispatch sends what is waiting. The caller holds the batcher's lock.
func (c *Client) dispatch(e *endpoint, q *batcher) {
	b := q.waiting
	q.waiting = nil
	b.overdue.Stop()
	c.launch(e, q, func() { c.sendTogether(e, q, b) })
}

// launch takes up room in the batcher while send runs. The caller holds the batcher's lock.
func (c *Client) launch(e *endpoint, q *batcher, send func()) {
	q.open++
	go func() {
		send()
		q.mu.Lock()
		defer q.mu.Unlock()
		if q.open--; q.open < openAtOnce && q.waiting != nil {
			c.dispatch(e, q)
		}
	}()
}

func (c *Client) sendTogether(e *endpoint, q *batcher, b *batch) {
	defer b.cancel()
	b.dropAbandoned()
	if len(b.calls) < 2 {
		for _, p := range b.calls {
			c.sendAlone(e, p)
		}
		return
	}
	go b.endWhenAbandoned()
	answer, err := c.exchange(b.ctx, e, postEntries("/batch", "requests", b.entries), answerLimit, func() { b.reportAll(nil, errSilent) })
	if err != nil || answer.status == http.StatusUnauthorized || answer.status >= http.StatusInternalServerError && answer.isProblem() {
		b.reportAll(answer, err)
		return
	}
	results := answer.results(len(b.calls))
	if results == nil {
		// A proxy may not pass this route on.
		q.mu.Lock()
		q.refusedAt = time.Now()
		q.mu.Unlock()
		for _, p := range b.calls {
			go c.sendAlone(e, p)
		}
		return
	}
	for i, p := range b.calls {
		p.report(&reply{status: answer.status, result: &results[i]}, nil)
	}
	// Callers often call again at once. While this request still counts as open,
	// they gather, where the first of them would otherwise leave alone.
	b.cancel()
	for _, p := range b.calls {
		<-p.ctx.Done()
	}
}

// dropAbandoned leaves out the calls whose callers gave up while they waited.
func (b *batch) dropAbandoned() {
	for i, p := range slices.Backward(b.calls) {
		if p.ctx.Err() != nil {
			b.calls, b.entries = slices.Delete(b.calls, i, i+1), slices.Delete(b.entries, i, i+1)
		}
	}
}

// endWhenAbandoned breaks the request off once nobody waits for its answer.
func (b *batch) endWhenAbandoned() {
	for _, p := range b.calls {
		select {
		case <-p.ctx.Done():
		case <-b.ctx.Done():
			return
		}
	}
	b.cancel()
}

func (b *batch) reportAll(answer *reply, err error) {
	for _, p := range b.calls {
		p.report(answer, err)
	}
}
