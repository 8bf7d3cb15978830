//go:build linux

package clients

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/leasesvc/leasesvc/test/kit/testbin"
)

// examples returns a page's blocks of code in one language.
func examples(page, language string) (blocks []string) {
	text := string(must(os.ReadFile(root + "/docs/" + page)))
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// expectOutput runs a command in a project, against a server of its own.
func expectOutput(t *testing.T, project func() string, line, want string) {
	t.Run(strings.Fields(line)[0], func(t *testing.T) {
		t.Parallel()
		cmd := command(project(), line)
		cmd.Args = append([]string{"timeout", "3m"}, cmd.Args...)
		cmd.Path = must(exec.LookPath("timeout"))
		cmd.Env = append(cmd.Env, "LEASESVC_API_KEY=", "LEASESVC_URL="+testbin.Serve(t, "sqlite:"+t.TempDir()+"/db").URL)
		if out, err := cmd.CombinedOutput(); err != nil || !regexp.MustCompile(want).Match(out) {
			t.Errorf("%s: %v; want %q in:\n%s", line, err, want, out)
		}
	})
}

func TestTheFirstExampleOfEachPageHoldsALease(t *testing.T) {
	const want = "^backing up under epoch 1\n$"
	expectOutput(t, typescriptProject, node+" first.js", want)
	expectOutput(t, typescriptProject, deno+" first.js", want)
	expectOutput(t, pythonProject, "python first.py", want)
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

func TestTheWebhookFulfilsEachEventOnce(t *testing.T) {
	const want = `^fulfilling 1
Error: out of stock
fulfilling 1
409 in progress
200 receipt 2
200 receipt 2
fulfilling 2
200 receipt 3
$`
	expectOutput(t, typescriptProject, node+" deliver.js", want)
	expectOutput(t, typescriptProject, deno+" deliver.js", want)
}

func TestEachClientPassesItsOwnTests(t *testing.T) {
	expectOutput(t, typescriptProject, "node --test test/calls.test.js test/holding.test.js", `# pass [1-9]`)
	expectOutput(t, typescriptProject, strings.Replace(deno, "run", "test --no-check", 1)+" test/calls.test.js test/holding.test.js", `ok \| [1-9]\d* passed`)
	expectOutput(t, pythonProject, "python -W error -m unittest discover -s tests", `Ran [1-9]\d* tests`)
}
