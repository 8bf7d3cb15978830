package surroundings

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/holders"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

var slowFor = flag.Duration("slow-for", 30*time.Second, "how long scheduled jobs are started while every commit takes 3 s")

// G9 allows a write a fifth of the TTL, and a commit in Postgres can wait for three flushes.
const ttlFor3sFlushes = 5 * 3 * 3 * time.Second

func TestWithEveryCommitTaking3sNoHolderIsLostAndEveryJobRunsOnce(t *testing.T) {
	db := testdb.NewSlowDiskCluster(t)
	s := newSite(t, db.URL())
	t.Parallel()
	healthy, byTick, bySchedule := holders.Start(t, 100, ttlFor3sFlushes, s.config()), s.newLedger(), s.newLedger()
	db.SetFlushDelay(3 * time.Second)

	// Three hosts start each job, as their crons would. A run may still be going when the next
	// tick comes, so each round has leases of its own.
	var runs []*testbin.Process
	var wantByTick, wantBySchedule []string
	ttl := ttlFor3sFlushes.String()
	const interval = 10 * time.Second
	for round := range *slowFor / interval {
		tick := thisSecond()
		ticked, scheduled := fmt.Sprintf("ticked-%d", round), fmt.Sprintf("scheduled-%d", round)
		for range 3 {
			runs = append(runs, byTick.run(ticked, "--tick", tick, "--ttl", ttl), bySchedule.run(scheduled, "--schedule", "@yearly", "--ttl", ttl))
		}
		wantByTick, wantBySchedule = append(wantByTick, ticked+" "+tick+" 1"), append(wantBySchedule, scheduled)
		time.Sleep(interval)
	}
	for _, run := range runs {
		run.WantExit(0)
	}
	healthy.AwaitRenewals()
	db.SetFlushDelay(0)

	byTick.want(wantByTick...)
	if ran := bySchedule.entries(); len(ran) != len(wantBySchedule) {
		t.Errorf("these scheduled jobs ran: %q\nwant one run each of %q", ran, wantBySchedule)
	}
	for _, entry := range slices.Concat(wantByTick, wantBySchedule) {
		name, _, _ := strings.Cut(entry, " ")
		if terms := s.history(name); len(terms) == 0 || terms[len(terms)-1].Outcome != "released" {
			t.Errorf("%s is not recorded as a success: %+v", name, terms)
		}
	}
	t.Logf("100 holders, and %d jobs started by %d runs", len(runs)/3, len(runs))
}

func TestWithFlushesOf1sAcquiresAreAnsweredAndTicksAndQueuesWork(t *testing.T) {
	testBusySlowDisk(t, time.Second, 30*time.Second)
}

func TestWithFlushesOf3sAcquiresAreAnsweredAndTicksAndQueuesWork(t *testing.T) {
	testBusySlowDisk(t, 3*time.Second, ttlFor3sFlushes)
}

func testBusySlowDisk(t *testing.T, flush, ttl time.Duration) {
	db := testdb.NewSlowDiskCluster(t)
	s := newSite(t, db.URL())
	t.Parallel()
	healthy, release, jobs := holders.Start(t, 20, ttl, s.config()), s.occupy("queued"), s.newLedger()
	db.SetFlushDelay(flush)

	tick := thisSecond()
	runs := []*testbin.Process{jobs.run("queued", "--wait", "2m", "--ttl", ttl.String()), jobs.run("queued", "--wait", "2m", "--ttl", ttl.String())}
	want := []string{"queued", "queued"}
	for i := range 10 {
		name := fmt.Sprint("job-", i)
		runs, want = append(runs, jobs.run(name, "--tick", tick, "--ttl", ttl.String())), append(want, name+" "+tick+" 1")
	}

	// Ten acquires a second, each sent only once.
	var callers sync.WaitGroup
	refusals := make(chan string, 150)
	for i := range cap(refusals) {
		callers.Go(func() {
			if status, body := s.send("POST", fmt.Sprintf("%s/leases/lock-%d/acquire", s.urls[i%2], i)); status != http.StatusOK {
				refusals <- fmt.Sprint(status, " ", body)
			}
		})
		time.Sleep(100 * time.Millisecond)
	}
	callers.Wait()
	if n := len(refusals); n > 0 {
		t.Errorf("%d acquires failed, the first with %s", n, <-refusals)
	}

	s.awaitCandidates("queued", 2)
	release()
	for _, run := range runs {
		run.WantExit(0)
	}
	jobs.want(want...)
	healthy.AwaitRenewals()
}

// G8. A client that took the frozen server for a slow one would lose its term.
func TestOnASlowDiskAFrozenServerIsStillLeft(t *testing.T) {
	db := testdb.NewSlowDiskCluster(t)
	s := newSite(t, db.URL())
	t.Parallel()
	// While a server is failing, a term is safe if each write takes at most a tenth of its TTL.
	healthy, release, jobs := holders.Start(t, 10, 2*ttlFor3sFlushes, s.config()), s.occupy("queued"), s.newLedger()
	standby := jobs.run("queued", "--standby", "--ttl", (2 * ttlFor3sFlushes).String())
	s.awaitCandidates("queued", 1)
	db.SetFlushDelay(3 * time.Second)

	s.servers[0].Freeze()
	defer s.servers[0].Thaw()
	// 3 s to leave, 6 s to commit, and the rest for a busy machine. A slow server is given 25 s.
	ctx, cancel := context.WithTimeout(t.Context(), 18*time.Second)
	defer cancel()
	began := time.Now()
	_, err := s.client().Acquire(ctx, "newcomer", leasesvc.Options{})
	s.must(err)
	t.Logf("a client that began with the frozen server was granted after %v", time.Since(began))

	release()
	standby.WantExit(0)
	jobs.want("queued")
	healthy.AwaitRenewals()
}
