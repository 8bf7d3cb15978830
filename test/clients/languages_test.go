//go:build linux

package clients

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/leasesvc/leasesvc/test/kit/testproc"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so many more of them than there are cores can run at once.
	_ = flag.Set("test.parallel", "32")
	m.Run()
}

// A language is one way of running one SDK.
type language struct {
	name string
	// project installs the client, and returns the folder of a user's project that has it.
	project func() string
	// actor is the command, in that folder. Its first word is a tool that scripts/tool knows, or a path.
	actor string
	// oneThread says that work which never yields holds up the renewals.
	oneThread bool
}

const (
	// These flags halve the cost of starting, most of which is optimizing fetch's parser.
	node = "node --liftoff --no-wasm-tier-up"
	deno = "deno run --allow-net=127.0.0.1 --allow-env --allow-read --allow-write"
)

var languages = []language{
	{name: "go", project: goProject, actor: "./actor ORDER"},
	{name: "node", project: typescriptProject, actor: node + " actor.js ORDER", oneThread: true},
	{name: "deno", project: typescriptProject, actor: deno + " actor.js ORDER", oneThread: true},
	python,
	{name: "asyncio", project: pythonProject, actor: "python actor.py ORDER async"},
}

var root = must(filepath.Abs("../.."))

var goProject = sync.OnceValue(func() string {
	dir := copyOf("test/clients/testdata/go")
	run(root, "go build -buildvcs=false -o "+dir+"/actor ./test/clients/testdata/go")
	return dir
})

var installTools = sync.OnceFunc(func() { run(root, "./scripts/install-client-tools") })

// copyOf copies a folder's source out of the checkout. Reading it here lets go test notice a change.
func copyOf(folder string) string {
	dir, from := must(testproc.SharedDir()), filepath.Join(root, folder)
	for _, entry := range must(os.ReadDir(from)) {
		name := entry.Name()
		switch {
		case name == "node_modules" || name == "dist" || name[0] == '.':
		case entry.IsDir():
			check(os.CopyFS(dir+"/"+name, os.DirFS(from+"/"+name)))
		default:
			write(dir+"/"+name, string(must(os.ReadFile(from+"/"+name))))
		}
	}
	return dir
}

func command(dir, line string) *exec.Cmd {
	args := strings.Fields(line)
	switch args[0] {
	case "node", "deno", "python", "gevent":
		args = append([]string{root + "/scripts/tool"}, args...)
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "NO_COLOR=1", "NODE_EXTRA_CA_CERTS=",
		"DENO_NO_UPDATE_CHECK=1", "npm_config_update_notifier=false", "PIP_DISABLE_PIP_VERSION_CHECK=1")
	return cmd
}

// run returns what a step of the set-up has printed.
func run(dir, line string) string {
	out, err := command(dir, line).CombinedOutput()
	if err != nil {
		panic(fmt.Sprintf("%s: %v\n%s", line, err, out))
	}
	return strings.TrimSpace(string(out))
}

func write(path, text string) { check(os.WriteFile(path, []byte(text), 0o644)) }

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
