// Package elections has only tests. Each tells how users of another system
// elect a leader, through two real servers on one Postgres.
//
// They check G1, G2 and G8.
package elections
