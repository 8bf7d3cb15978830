package lease

import (
	"sync"
	"time"

	"github.com/leasesvc/leasesvc/lease/internal/fault"
)

// AnswerLimit is the most time that a request is worked on, beyond its wait.
// It is what a caller can afford: more than a renewal is of use for at the
// default TTL, and less than proxies allow. No shorter timeout applies to a
// database that is only slow.
const AnswerLimit = fault.AnswerLimit

const (
	// slowCommit is where a commit begins to matter beside limits of a few seconds.
	slowCommit = 500 * time.Millisecond
	// slowFor is how long a slow commit is remembered.
	slowFor = 30 * time.Second
)

// commitPace remembers how long this server's last commit took.
type commitPace struct {
	mu      sync.Mutex
	took    time.Duration
	endedAt time.Time
}

func (p *commitPace) note(began time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.took, p.endedAt = time.Since(began), time.Now()
}

// slack is what to add to a limit that leaves out the time for commits. It is
// 0 while those are quick. It allows for two, since one may wait for another.
// A server that was only frozen has slack too, so it must never lengthen a
// departed candidate's place, which others wait for (G8).
func (p *commitPace) slack() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.took < slowCommit || time.Since(p.endedAt) > slowFor {
		return 0
	}
	return min(2*p.took, AnswerLimit)
}
