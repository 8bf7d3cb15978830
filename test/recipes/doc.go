// Package recipes has only tests, which run the Go and shell examples of docs/recipes.md and docs/leader.md.
// Package clients runs those in TypeScript and Python.
package recipes
