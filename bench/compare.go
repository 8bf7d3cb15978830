package main

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	holder       = "bench"
	setupClients = 128
)

// The kinds of contender.
const (
	ours        = "leasesvc"
	etcdGRPC    = "grpc"
	etcdGateway = "gateway"
	bare        = "bare"
	nothing     = "nothing"
)

var rivalKinds = []string{etcdGRPC, etcdGateway, bare, nothing}

type operation int

const (
	cycle       operation = iota // acquire and release a name of the client's own
	refusal                      // ask for the one name, which is held
	renewal                      // renew the client's lease
	bulkRenewal                  // renew all of the client's leases at once
)

// A work is what every contender of a race does.
type work struct {
	name, title   string
	operation     operation
	clients, each int  // each is the number of leases to a client
	sdk           bool // one SDK client carries all the calls, against one gRPC connection
}

func (w work) names() []string { return numbered(w.name, w.clients*w.each) }

func allWorks(clients, batch int) []work {
	return []work{
		{"sdk-cycle", "acquire + release, one SDK client", cycle, clients, 1, true},
		{"sdk-refused", "refused acquire, one SDK client", refusal, clients, 1, true},
		{"cycle", "acquire + release", cycle, clients, 1, false},
		{"refused", "refused acquire on one hot name", refusal, clients, 1, false},
		{"renew", "single renewals", renewal, clients, 1, false},
		{"bulk", fmt.Sprintf("leases renewed, %d to a call", batch), bulkRenewal, clients, batch, false},
		{"lone", "a lone client's acquire + release", cycle, 1, 1, false},
	}
}

func compare(flags *flag.FlagSet) func(*rig) {
	race := declareRace(flags, 1500*time.Millisecond)
	workList := flags.String("works", "sdk-cycle,sdk-refused,cycle,refused,renew,bulk,lone", "the works to run")
	rivalList := flags.String("rivals", strings.Join(rivalKinds, ","), "what to compare with; may be empty")
	batch := countFlag(flags, "batch", 250, "leases to a call in the bulk work")
	connections := countFlag(flags, "etcd-connections", 4, "gRPC connections, to try beside a single one")

	return func(r *rig) {
		var works []work
		known := allWorks(*race.clients, *batch)
		for _, name := range split(*workList) {
			i := slices.IndexFunc(known, func(w work) bool { return w.name == name })
			if i < 0 {
				fail("-works takes %s, not %q", flags.Lookup("works").DefValue, name)
			}
			works = append(works, known[i])
		}
		f := startField(r, split(*rivalList), *connections, *race.clients)
		fmt.Printf("%d rounds of %v, with %d clients.\n", *race.rounds, *race.turn, *race.clients)

		var results []ratio
		for _, w := range works {
			contenders := f.contenders(w)
			race.run(r, w.title, contenders)
			for i, c := range contenders[:len(f.servers)] {
				if i > 0 {
					results = append(results, ratio{w.title, c, contenders[0]})
				}
				for _, kind := range f.rivals {
					if rival := fastest(contenders, kind); rival != nil {
						results = append(results, ratio{w.title, c, rival})
					}
				}
			}
		}
		printRatios(results)
	}
}

// A field is the servers of a comparison.
type field struct {
	rivals  []string
	servers []server // one for each binary, each with a database of its own
	labels  []string
	etcd    *etcd
	bare    server
	nothing server
}

func startField(r *rig, rivals []string, connections, clients int) *field {
	f := &field{rivals: rivals}
	for _, kind := range rivals {
		if !slices.Contains(rivalKinds, kind) {
			fail("-rivals takes %s, not %q", strings.Join(rivalKinds, ","), kind)
		}
	}
	for i, binary := range r.allBinaries() {
		f.servers, f.labels = append(f.servers, r.serve(binary, r.database())), append(f.labels, r.label(i))
	}
	if f.has(etcdGRPC) || f.has(etcdGateway) {
		f.etcd = startEtcd(r, connections)
	}
	if f.has(bare) {
		f.bare = startBare(r, clients)
	}
	if f.has(nothing) {
		f.nothing = startNothing(r)
	}
	return f
}

func (f *field) has(kind string) bool { return slices.Contains(f.rivals, kind) }

// contenders prepares the work on every server. Those of leasesvc come first.
func (f *field) contenders(w work) (all []*contender) {
	for i, s := range f.servers {
		all = append(all, leasesvcContender(s, f.labels[i], w))
	}
	single := w.operation != bulkRenewal && !w.sdk
	if f.etcd != nil {
		prepared := f.etcd.prepare(w)
		if f.has(etcdGRPC) {
			all = append(all, f.etcd.grpcContenders(prepared)...)
		}
		if f.has(etcdGateway) && single {
			all = append(all, f.etcd.overGateway(prepared))
		}
	}
	if f.has(bare) && single && w.operation != refusal {
		all = append(all, limitContender(f.bare, "a bare UPDATE", bare, w))
	}
	if f.has(nothing) && single {
		all = append(all, limitContender(f.nothing, "handler that does nothing", nothing, w))
	}
	return all
}
