package main

import (
	"context"
	"flag"
	"fmt"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
)

// contended has every client queue for one lock, and release it at once.
func contended(flags *flag.FlagSet) func(*rig) {
	race := declareRace(flags, 1500*time.Millisecond)

	return func(r *rig) {
		const title = "hand-overs of one lock"
		mutex := startEtcd(r, 1).overMutex(*race.clients)
		contenders, results := []*contender{mutex}, []ratio{}
		for _, servers := range []int{1, 3} {
			first := len(contenders)
			for i := range r.allBinaries() {
				ours := queueContender(r, i, servers, *race.clients)
				contenders, results = append(contenders, ours), append(results, ratio{title, ours, mutex})
				if i > 0 {
					results = append(results, ratio{title, ours, contenders[first]})
				}
			}
		}
		race.run(r, title, contenders)
		printRatios(results)
	}
}

// alone fails the run if two clients are ever inside the lock together.
type alone struct{ inside atomic.Int32 }

func (a *alone) visit() {
	if a.inside.Add(1) > 1 {
		fail("two holders at once")
	}
	a.inside.Add(-1)
}

// queueContender spreads the clients over the servers. Only the first one's CPU is shown.
func queueContender(r *rig, binary, servers, clients int) *contender {
	c := &contender{name: fmt.Sprintf("%s, %d server(s)", r.label(binary), servers), kind: ours, clients: clients}
	var through []*leasesvc.Client
	database := r.database()
	for range servers {
		s := r.serve(r.binaries[binary], database)
		if through = append(through, s.client()); c.server == nil {
			c.server = s.process
		}
	}
	var lock alone
	c.step = func(i int) int {
		ctx, client := context.Background(), through[i%servers]
		grant, err := client.Acquire(ctx, "lock", leasesvc.Options{Holder: holder, Wait: leasesvc.Forever})
		must(err)
		lock.visit()
		_, err = client.Release(ctx, "lock", grant.Secret, leasesvc.Result{})
		must(err)
		return 1
	}
	return c
}

// overMutex gives each client a session of its own, on one connection.
func (e *etcd) overMutex(clients int) *contender {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{e.conns[0].Target()}})
	must(err)
	mutexes := make([]*concurrency.Mutex, clients)
	for i := range mutexes {
		session, err := concurrency.NewSession(client)
		must(err)
		mutexes[i] = concurrency.NewMutex(session, "lock")
	}
	var lock alone
	return &contender{name: "etcd concurrency.Mutex", kind: etcdGRPC, server: e.process, clients: clients, step: func(i int) int {
		must(mutexes[i].Lock(context.Background()))
		lock.visit()
		must(mutexes[i].Unlock(context.Background()))
		return 1
	}}
}
