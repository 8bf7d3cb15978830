// Package clients runs one list of scenarios against every SDK: Go, TypeScript under
// Node and Deno, and Python, both plain and async. It also runs the examples in their
// pages, and their own tests. Each client is packed and installed outside the checkout first.
// The scenarios check G4 to G6, and with -run EachEvent, G14.
//
// With -platforms it installs more: it plays the scenarios under gevent too, and holds a
// lease in Next.js, in workerd and under Jest. CI leaves that out, since it takes about six minutes.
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
// conflict, invalid, or done followed by the checkpoint. For once it may also be "value TEXT",
// "status 500" or "unstorable". SIGTERM cancels the call.
//
// The work writes to the witness log every 50 ms until its client stops it. Between those
// steps it takes commands from its input, and answers those that do not end it with their first word:
//
//	return [RESULT]   succeed, and leave the result as the checkpoint; under once, return it as the value
//	fail              raise an error of its own
//	save TEXT         save a checkpoint, and let a failure to do so end the work
//	publish TEXT      publish a value
//	block SECONDS     hold its thread, and any event loop on it
//	deafen            go on from now on, although the work is told to stop
//	respond STATUS    return the language's HTTP response
//	unstorable        return a value that JSON cannot hold
//	nest NAME         ask for another lease with once, and let its refusal end the work; the outcome is failed
//	transaction TEXT  insert the lease's name and the text into the table effects, in a fenced transaction
//	open TEXT         the same, but answer before the commit, which waits for any line; then answer "committed"
//	finish TEXT       the same with finish, whose value is the text; the answer is "finish VALUE"
//	finish 503        the same, but its value is a response; if that is rolled back, the outcome is failed
//
// Under share, the work prints nothing, and waits until it is told to stop.
//
// The call deliver is a handler. Each line of its input is an id, and a point at which to kill
// itself: never, inside its transaction, or committed. It calls once with the order's name as the scope. The
// work finishes by inserting the lease's name and a random text, which is also its value. The
// answer is "value TEXT", or the outcome.
package clients
