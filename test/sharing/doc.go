// Package sharing has only tests. They use slots, run-once, hand-over and health
// checks as users would, with three real servers on one Postgres.
//
// They check G10 and G12.
package sharing
