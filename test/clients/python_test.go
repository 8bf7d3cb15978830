//go:build linux

package clients

import (
	"encoding/json"
	"os"
	"regexp"
	"sync"
	"testing"

	"github.com/leasesvc/leasesvc/test/kit/testbin"
)

var (
	python = language{name: "python", project: pythonProject, actor: "python actor.py ORDER"}
	gevent = language{name: "gevent", project: geventProject, actor: "gevent -m gevent.monkey actor.py ORDER"}
)

var pythonProject = sync.OnceValue(func() string {
	installTools()
	source, dir := copyOf("clients/python"), copyOf("test/clients/testdata/python")
	run(source, "python -m pip wheel --no-index --no-build-isolation .")
	run(dir, "python -m pip install --no-index --find-links "+source+" --target . leasesvc")

	check(os.CopyFS(dir+"/tests", os.DirFS(source+"/tests")))
	write(dir+"/scheduled.py", examples("once.md", "python")[0])
	write(dir+"/first.py", examples("reference/python.md", "python")[0])
	write(dir+"/recipes.json", string(must(json.Marshal(examples("recipes.md", "python")))))
	return dir
})

var geventProject = sync.OnceValue(func() string {
	run(root, "gevent --version")
	return pythonProject()
})

func TestTheFirstExampleInPythonHoldsALease(t *testing.T) {
	expectOutput(t, pythonProject, "python first.py", firstOutput)
}

func TestTheScheduledLambdaSendsEachTicksReportsOnce(t *testing.T) {
	expectOutput(t, pythonProject, "python invoke.py", `^ConnectionError
sending under epoch 2
HeldError
2 sent
2 sent
sending under epoch 1
1 sent
$`)
}

func TestThePythonClientPassesItsOwnTests(t *testing.T) {
	t.Parallel()
	passesUnittest(t, "python", "discover -s tests")
}

// Cancellation and exception groups differ in the later Python that gevent is installed for.
func TestALaterPythonPassesTheClientsTests(t *testing.T) {
	needPlatforms(t)
	t.Parallel()
	geventProject()
	passesUnittest(t, "gevent", "discover -s tests")
}

func TestThePythonRecipesWork(t *testing.T) {
	t.Parallel()
	passesUnittest(t, "python", "recipes")
}

// passesUnittest gives the tests a server, its binary, and a database with the fence.
func passesUnittest(t *testing.T, tool, arguments string) {
	cmd := command(pythonProject(), "timeout 5m "+root+"/scripts/tool "+tool+" -W error -m unittest "+arguments)
	cmd.Env = append(cmd.Env, "LEASESVC_API_KEY=", "LEASESVC_API_KEY_FILE=", "EFFECTS_URL="+effectsDatabase(t),
		"LEASESVC_URL="+testbin.Serve(t, "sqlite:"+t.TempDir()+"/db").URL, "SERVER_BINARY="+testbin.Path(t))
	if out, err := cmd.CombinedOutput(); err != nil || !regexp.MustCompile(`Ran [1-9]\d* tests`).Match(out) {
		t.Errorf("unittest %s: %v\n%s", arguments, err, out)
	}
}

func TestPythonPlaysEveryScenarioUnderGevent(t *testing.T) {
	needPlatforms(t)
	playAll(t, []language{gevent}, allScenarios())
}
