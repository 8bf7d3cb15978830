// Package upgrade has only tests. They build each release from git history, have
// it write a database, and then start the current binary on that.
//
// Every kind of lease, its history, keys and undelivered alerts must open whole, on Postgres
// and on SQLite. The older server must then grant nothing, holders must keep their terms through
// a migration, and each release's commands must work. That checks G1, G2, G5 and G10 to G13.
package upgrade
