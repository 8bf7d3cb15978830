// Package upgrade has only tests. They build each release from git history, have
// it write a database, and then start the current binary on that.
package upgrade
