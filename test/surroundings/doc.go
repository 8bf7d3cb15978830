// Package surroundings has only tests. They run the real binary where users run it: behind
// proxies, on slow, far and sleeping databases, through key rotations and under wrong clocks.
// No healthy holder may be deposed there, and no job may be lost. That checks G5 and G8.
//
// A short run on a slow disk is an ordinary test. For a long one:
//
//	go test ./test/surroundings -run EveryCommit -v -slow-for 2m
package surroundings
