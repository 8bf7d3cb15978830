// Package testbin builds the real leasesvc binary for tests, and runs servers from it.
// It can also build the releases, for tests of upgrades.
package testbin

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/leasesvc/leasesvc/test/kit/testproc"
)

// A Binary is one build of leasesvc.
type Binary struct {
	Path string
}

// Current is the binary of the working tree: LEASESVC_TEST_BINARY if that is set, else one built once per process.
func Current(t testing.TB) Binary {
	t.Helper()
	path, err := current()
	must(t, err)
	return Binary{path}
}

// Releases are the binaries of the commits in scripts/releases, oldest first. They are
// COMMIT/leasesvc in the folder LEASESVC_TEST_RELEASES, or else are built once per process.
func Releases(t testing.TB) []Binary {
	t.Helper()
	all, err := releases()
	must(t, err)
	return all
}

// Path returns the path of the current binary.
func Path(t testing.TB) string {
	t.Helper()
	return Current(t).Path
}

var current = sync.OnceValues(func() (string, error) {
	if given := os.Getenv("LEASESVC_TEST_BINARY"); given != "" {
		return exec.LookPath(given)
	}
	return build(root)
})

var releases = sync.OnceValues(func() (all []Binary, err error) {
	dir, err := root()
	if err != nil {
		return nil, err
	}
	commits, err := os.ReadFile(filepath.Join(dir, "scripts", "releases"))
	if err != nil {
		return nil, err
	}
	for commit := range strings.FieldsSeq(string(commits)) {
		path := filepath.Join(os.Getenv("LEASESVC_TEST_RELEASES"), commit, "leasesvc")
		if os.Getenv("LEASESVC_TEST_RELEASES") == "" {
			if path, err = build(func() (string, error) { return unpack(dir, commit) }); err != nil {
				return nil, err
			}
		}
		all = append(all, Binary{path})
	}
	return all, nil
})

// startDir is noted early because tests may change directory.
var startDir, _ = os.Getwd()

// root is the repository. The caller may be in another module, which lacks the server's dependencies.
func root() (string, error) {
	return output(startDir, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/leasesvc/leasesvc")
}

func unpack(root, commit string) (source string, err error) {
	if source, err = testproc.SharedDir(); err == nil {
		_, err = output(root, "sh", "scripts/release-source", commit, source)
	}
	return source, err
}

func build(findSource func() (string, error)) (string, error) {
	source, err := findSource()
	if err != nil {
		return "", err
	}
	scratch, err := testproc.SharedDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(scratch, "leasesvc")
	_, err = output(source, "go", "build", "-buildvcs=false", "-trimpath", "-ldflags=-s -w", "-o", path, "./cmd/leasesvc")
	return path, err
}

func output(dir, program string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
