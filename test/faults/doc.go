// Package faults attacks the guarantees with real processes and real faults.
//
// Three servers share a Postgres primary that has a streaming standby. Five
// kinds of client use them while servers, holders, connections, and the database
// with its disk and its clock, fail at random. The database also loses commits
// in failovers, and is restored from copies:
//
//   - Plain HTTP callers record every request and reply. porcupine checks that
//     record against a model of the API, which shares no code with the rules.
//   - Other HTTP callers share slots or take them all, save checkpoints and run events once.
//   - SDK holders increment a fenced counter, which must lose no acknowledged update.
//   - `leasesvc run` guards witnesses, which must never overlap.
//   - Steady holders, which no fault is aimed at, must never be deposed.
//
// That checks G1 to G4, G6 and G8 to G12. The servers' grace is 0.1 s, so G1 rests on each
// name's own, and each failover that loses commits also loses a grant for an hour. Across
// lost commits, the callers that share slots are held only to one holder for each slot, and
// none beside the name's. Pauses are left to the simulation.
//
// A short run is an ordinary test. For a long one:
//
//	go test ./test/faults -run TestGuaranteesHoldUnderFaults -v -timeout 30m -faults 500 -operations 1000000
//
// The flag -seed repeats a run's choice of faults, though not its timing.
package faults
