package main

import (
	"flag"
	"io"
	"net/http"
)

// serveNothing is the ceiling: what net/http manages on this machine with no work to do.
func serveNothing(flags *flag.FlagSet) func(*rig) {
	addr := flags.String("listen", "127.0.0.1:0", "where to listen")
	return func(*rig) {
		must(http.ListenAndServe(*addr, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "{}")
		})))
	}
}

func startNothing(r *rig) server {
	addr := freeAddr()
	s := server{r.startSelf("serve-nothing", "-listen", addr), "http://" + addr}
	awaitListener(addr)
	return s
}

// limitContender makes as many requests as the work needs of leasesvc.
func limitContender(s server, name, kind string, w work) *contender {
	names := w.names()
	return &contender{name: name, kind: kind, server: s.process, clients: w.clients, step: func(client int) int {
		call[answer](s.leaseURL(names[client])+"/acquire", acquireRequest{Holder: holder}, http.StatusOK)
		if w.operation == cycle {
			call[answer](s.leaseURL(names[client])+"/release", proof{}, http.StatusOK)
		}
		return 1
	}}
}
