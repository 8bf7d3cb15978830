// Package holders runs healthy SDK holders, and fails the test if one is deposed.
package holders

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

// A Group holds one lease for each of its members, until the test ends.
type Group struct {
	t     testing.TB
	terms []*leasesvc.Term
}

// Start returns once n holders have the leases holder-0, holder-1 and so on. Each has a
// client of its own, as on a host of its own, and they take turns in which URL they prefer.
// A ttl of 0 is the default.
func Start(t testing.TB, n int, ttl time.Duration, config leasesvc.Config) *Group {
	t.Helper()
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	granted := make(chan *leasesvc.Term, n)
	for i := range n {
		config.URLs = append(config.URLs[1:len(config.URLs):len(config.URLs)], config.URLs[0])
		client, err := leasesvc.New(config)
		if err != nil {
			t.Fatal(err)
		}
		running.Go(func() {
			defer client.Close()
			name := fmt.Sprint("holder-", i)
			var held *leasesvc.Term
			err := client.Do(t.Context(), name, leasesvc.Options{TTL: ttl}, func(ctx context.Context, term *leasesvc.Term) error {
				held = term
				granted <- term
				<-ctx.Done()
				if t.Context().Err() == nil {
					t.Errorf("%s was deposed: %v", name, context.Cause(ctx))
				}
				return nil
			})
			if held == nil {
				t.Errorf("%s was not granted: %v", name, err)
				granted <- nil
			}
		})
	}
	g := &Group{t: t}
	for range n {
		term := <-granted
		if term == nil {
			t.FailNow()
		}
		g.terms = append(g.terms, term)
	}
	return g
}

// AwaitRenewals returns once every holder has had one more renewal. It ends the test if one has lost its term.
func (g *Group) AwaitRenewals() {
	g.t.Helper()
	moves := make([]<-chan struct{}, len(g.terms))
	for i, term := range g.terms {
		_, moves[i] = term.Deadline()
	}
	for i, term := range g.terms {
		deadline, _ := term.Deadline()
		select {
		case <-moves[i]:
		case <-time.After(time.Until(deadline)):
		}
		if err := term.Err(); err != nil {
			g.t.Fatalf("%v: %v", term, err)
		}
	}
}
