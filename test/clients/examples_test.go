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

// firstOutput is what the first example of each page prints.
const firstOutput = "^backing up under epoch 1\n$"
