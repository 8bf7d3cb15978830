// Package rules decides what happens to a lease. It does no I/O, reads no clock
// and starts no goroutine: the same row, time and request always give the same
// answer. The comment of package lease explains the protocol.
//
// [NewDraft] starts from a stored row, [Draft.Decide] applies requests to it in
// turn, and [Draft.Writes] gives what must be committed before they are answered.
// Requests are taken as valid, since the HTTP layer checks ranges and text.
//
// # Adding a rule
//
// Each topic has a file, and testdata has its stories.
//
//   - A new kind of request is a type with an apply method, as in pause.go.
//   - A new reason to refuse a term is a step in Acquire.obstacle. If it should
//     bar a name's slots as well, it is also a step in Acquire.applyToSlots.
//   - A rule calls Draft.requireCommit before it alters the row.
//   - A rule that needs more than its own row asks for that in related.go.
//   - A change that time alone makes goes in [NewDraft].
//   - A new stored field gets a tag in extension.go, and a migration, which
//     stops the servers that do not know it.
//   - Most renewals never meet a Draft: see [PlainRenewal].
//
// These are the server's parts. Programs that use leases want clients/go.
package rules
