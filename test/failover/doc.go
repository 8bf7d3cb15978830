// Package failover holds only tests. They run the real binary against a Postgres
// that fails over, is restored, restarts, stalls or is shared with others.
//
// They check G1 to G3, G7 and G8.
package failover
