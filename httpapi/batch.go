package httpapi

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/leasesvc/leasesvc/lease"
	"github.com/leasesvc/leasesvc/lease/rules"
)

const (
	maxBatchBody = 1 << 20
	maxEntries   = 1000
)

// entryFields are the fields of an entry of /batch, by its op.
var entryFields = map[string][]string{
	"acquire": slices.Concat([]string{"op", "name"}, acquireFields),
	"renew":   slices.Concat([]string{"op", "name"}, renewFields),
	"release": slices.Concat([]string{"op", "name"}, releaseFields),
}

var anyEntryField = slices.Concat(entryFields["acquire"], []string{"epoch", "checkpoint", "sequence", "exit_code", "note", "unstarted", "result"})

func (a *api) renewals(x *exchange) error {
	return a.serveEntries(x, "renewals", renewalFields, func(in *input, name string) rules.Request { return new(in.renew(name)) })
}

func (a *api) batch(x *exchange) error {
	// Acquires must not use the room that is kept for holders. An entry may yet show that this is one.
	x.vital = false
	return a.serveEntries(x, "requests", anyEntryField, func(in *input, name string) rules.Request {
		in.require("op")
		op := get(in, "op", "", parseOp)
		in.known = entryFields[op]
		for _, f := range in.fields {
			in.recognise(f.name, f.value)
		}
		switch op {
		case "renew":
			x.vital = true
			return new(in.renew(name))
		case "release":
			x.vital = true
			return new(in.release(name))
		}
		req := a.acquireRequest(x, in, name)
		if req.Wait > 0 {
			in.fail(invalid("wait", "would hold up the other entries: send that request by itself"))
		}
		return &req
	})
}

func parseOp(s string) (string, error) {
	if op := strings.ToLower(strings.TrimSpace(s)); entryFields[op] != nil {
		return op, nil
	}
	return "", errors.New("must be acquire, renew or release")
}

// serveEntries answers each entry by itself, so that one bad entry costs no other its turn.
func (a *api) serveEntries(x *exchange, list string, known []string, parse func(in *input, name string) rules.Request) error {
	body, err := x.body(maxBatchBody)
	if err != nil {
		return err
	}
	entries, err := parseEntries(x.r.URL.RawQuery, body, list, known)
	if err != nil {
		return err
	}
	valid, faults := make([]rules.Request, 0, len(entries)), make([]error, len(entries))
	surplus := sync.OnceValue(x.conn.Surplus)
	for i := range entries {
		in := &entries[i]
		in.require("name")
		name := get(in, "name", "", parseName)
		req := parse(in, name)
		if faults[i] = in.check(); faults[i] == nil {
			faults[i] = x.mayUse(name)
		}
		switch _, acquires := req.(*rules.Acquire); {
		case faults[i] != nil:
		case acquires && surplus():
			faults[i] = lease.ErrOverloaded
		case !x.addCall(!acquires):
			faults[i] = errOverQuota
		default:
			valid = append(valid, req)
		}
	}

	results, err := a.Service.DoAll(x.r.Context(), valid)
	// The service has no more of these, however long the reply takes.
	x.holds.pending.Release()
	x.holds.urgent.Release()
	weigh := func(s *scale) {
		for _, fault := range faults {
			s.addFault(fault)
		}
		for _, result := range results {
			if s.addFault(result.Err); result.Err == nil {
				s.addLeases(result.Status)
			}
		}
	}
	return x.replyLong(err, weigh, func(e *encoder) {
		e.open('{')
		e.key("results").open('[')
		for _, fault := range faults {
			if fault == nil {
				if fault = results[0].Err; fault == nil {
					e.success(valid[0], results[0].Status)
				}
				results, valid = results[1:], valid[1:]
			}
			if fault != nil {
				p := a.problemFor(fault)
				e.problem(p, p.retryAfter())
			}
			x.spill(e)
		}
		e.close(']')
		e.close('}')
	})
}

func (e *encoder) success(req rules.Request, st rules.Status) {
	switch req := req.(type) {
	case *rules.Acquire:
		e.grant(st, req.Secret)
	case *rules.Renew:
		e.grant(st, req.Secret)
	default:
		e.lease(st)
	}
}

// parseEntries reads a JSON body whose one member is the list.
func parseEntries(query string, body []byte, list string, known []string) (entries []input, err error) {
	shape := func() *problem {
		return invalid(list, `must come once, in a JSON body: {"`+list+`": [{"name": …, "secret": …}]}`)
	}
	outer := input{known: []string{list}}
	if outer.form(query); outer.has(list) || len(body) == 0 {
		outer.fail(shape())
	}
	j, p := validJSON(body)
	if p = cmp.Or(outer.err, p); p != nil {
		return nil, p
	}
	if !j.enter('{') {
		return nil, shape()
	}
	for j.more() {
		if _, ok := outer.recognise(j.next(), "[]"); !ok {
			return nil, outer.err
		}
		if entries != nil || !j.enter('[') {
			return nil, shape()
		}
		for entries = []input{}; j.more(); {
			if len(entries) == maxEntries {
				return nil, invalid(list, "has more than 1,000 entries: split it")
			}
			entries = append(entries, input{known: known, fields: make([]field, 0, 5)})
			entries[len(entries)-1].object(j)
		}
	}
	if entries == nil {
		return nil, shape()
	}
	return entries, nil
}
