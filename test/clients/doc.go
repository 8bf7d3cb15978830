// Package clients runs one list of scenarios against every SDK: Go, TypeScript under
// Node and Deno, and Python, both plain and async. It also runs the examples in their
// pages, and their own tests. Each client is packed and installed outside the checkout first.
//
// With -platforms it installs more: it plays the scenarios under gevent too, and holds a
// lease in Next.js and in workerd.
//
// A language joins with an actor, which is one small program in testdata, and an entry in
// [languages]. The actor's argument is an [order] as JSON. It makes that one call, and prints:
//
//	ready                           when it has loaded
//	started EPOCH SLOT CHECKPOINT   when the work begins; "-" stands for none
//	observed STATE EPOCH VALUE      for each lease that observing yields
//	ended OUTCOME                   when the call is over; the actor then exits by itself
//
// The outcome is ok, failed, cancelled, held, tick_taken, lost, unavailable, unreleased,
// or done followed by the result. SIGTERM cancels the call.
//
// The work writes to the witness log every 50 ms until its client stops it. Between those
// steps it takes commands from its input, and answers the last three with their first word:
//
//	return [RESULT]   succeed, and leave the result as the checkpoint
//	fail              raise an error of its own
//	save TEXT         save a checkpoint, and let a failure to do so end the work
//	publish TEXT      publish a value
//	block SECONDS     hold its thread, and any event loop on it
package clients
