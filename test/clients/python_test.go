//go:build linux

package clients

import (
	"os"
	"strings"
	"sync"
	"testing"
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
	write(dir+"/scheduled.py", examples("serverless.md", "python")[0])
	write(dir+"/first.py", "import os\n"+strings.Replace(examples("python.md", "python")[0], localServer, `os.environ["LEASESVC_URL"]`, 1))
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
	expectOutput(t, pythonProject, "python invoke.py", `^TimeoutError
report for ada under epoch 2
HeldError
report for bob under epoch 2
sent
skipped: succeeded
report for ada under epoch 3
HeldError
report for bob under epoch 3
sent
$`)
}

func TestThePythonClientPassesItsOwnTests(t *testing.T) {
	expectOutput(t, pythonProject, "python -W error -m unittest discover -s tests", `Ran [1-9]\d* tests`)
}

func TestPythonPlaysEveryScenarioUnderGevent(t *testing.T) {
	needPlatforms(t)
	playAll(t, []language{gevent}, allScenarios())
}
