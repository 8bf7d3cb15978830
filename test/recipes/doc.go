// Package recipes has only tests, which run the Go and shell examples of docs/recipes.md and docs/leader.md.
// Package clients runs those in TypeScript and Python.
//
// They check G10 to G12.
package recipes
