//go:build unix

package docs

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/leasesvc/leasesvc/test/kit/readme"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func pages() []string {
	docs, _ := filepath.Glob("../../docs/*.md")
	deeper, _ := filepath.Glob("../../docs/*/*.md")
	return append(append(docs, deeper...), "../../README.md", "../../CHANGELOG.md", "../../clients/curl-examples/README.md")
}

func TestTheFirstCommandsThatAUserTypesWork(t *testing.T) {
	for store, database := range map[string]string{"SQLite": "sqlite:" + filepath.Join(t.TempDir(), "db"), "Postgres": testdb.URL(t)} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			server := testbin.Serve(t, database)
			readme.FollowSteps(t, server.URL)
			readme.RunTwice(t, server.URL, "docs/reference/api.md", "curl ", `"outcome":"released"`, `"epoch":2`)
			readme.RunTwice(t, server.URL, "docs/once.md", "--once", "handling 42", "done")
			readme.FollowCronStep(t, server.URL)
		})
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	code := regexp.MustCompile("(?s)```.*?```")
	for _, page := range pages() {
		for _, m := range link.FindAllStringSubmatch(code.ReplaceAllString(read(t, page), ""), -1) {
			target := page
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(page), m[1])
			}
			heading := regexp.MustCompile("(?im)^#+ `?" + strings.ReplaceAll(m[2], "-", `\W+`) + "`?$")
			if _, err := os.Stat(target); err != nil || m[2] != "" && !heading.MatchString(read(t, target)) {
				t.Errorf("%s: %s leads nowhere", page, m[0])
			}
		}
	}
}

func TestEveryFlagOfServeAndRunIsInTheManual(t *testing.T) {
	for command, page := range map[string]string{"serve": "server.md", "run": "run.md"} {
		help, err := exec.Command(testbin.Path(t), command, "--help").Output()
		flags := regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[a-z-]+)`).FindAllStringSubmatch(string(help), -1)
		if err != nil || len(flags) == 0 {
			t.Fatalf("%s, %v", help, err)
		}
		for _, m := range flags {
			if m[1] != "--help" && !strings.Contains(read(t, "../../docs/reference/"+page), m[1]) {
				t.Errorf("%s does not mention %s", page, m[1])
			}
		}
	}
}
