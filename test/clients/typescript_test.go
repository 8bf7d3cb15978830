//go:build linux

package clients

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

var modules = filepath.Join(root, "clients/typescript/node_modules")

// typescriptPackage returns the path of the packed client.
var typescriptPackage = sync.OnceValue(func() string {
	installTools()
	source := copyOf("clients/typescript")
	check(os.Symlink(modules, source+"/node_modules"))
	return source + "/" + run(source, "npm pack --silent")
})

// typescriptProject compiles everything in it with tsc --strict, against the package's own types.
var typescriptProject = sync.OnceValue(func() string {
	dir := copyOf("test/clients/testdata/typescript")
	run(dir, "npm install --offline --no-audit "+typescriptPackage())
	check(os.Symlink(modules+"/pg", dir+"/node_modules/pg"))
	check(os.Symlink(modules+"/@types", dir+"/node_modules/@types"))

	check(os.CopyFS(dir+"/test", os.DirFS(root+"/clients/typescript/test")))
	write(dir+"/webhook.ts", examples("once.md", "ts")[0])
	write(dir+"/first.ts", examples("reference/typescript.md", "ts")[0])
	write(dir+"/recipes.ts", withRecipes(string(must(os.ReadFile(dir+"/recipes.ts")))))
	write(dir+"/manual.ts", strings.Join(examples("reference/typescript.md", "ts"), "\n"))
	run(dir, modules+"/.bin/tsc")
	return dir
})

// withRecipes puts each recipe in the place of the comment that has its heading.
func withRecipes(program string) string {
	page := string(must(os.ReadFile(root + "/docs/recipes.md")))
	for _, recipe := range regexp.MustCompile("(?s)\n## ([^\n]+)\n.*?```ts\n(.*?)```").FindAllStringSubmatch(page, -1) {
		before, after, found := strings.Cut(program, "// "+recipe[1]+"\n")
		if !found {
			panic("no test runs the recipe " + recipe[1])
		}
		program = before + recipe[2] + after
	}
	return program
}

// withServices gives a tool's command a database that has the fence, one that has none, and the binary on its PATH.
func withServices(t *testing.T, line string) string {
	bin := t.TempDir()
	check(os.Symlink(testbin.Path(t), bin+"/leasesvc"))
	return fmt.Sprintf("env DATABASE_URL=%s UNFENCED_URL=%s PATH=%s:%s %s/scripts/tool %s", effectsDatabase(t), testdb.URL(t), bin, os.Getenv("PATH"), root, line)
}

func TestTheFirstExampleInTypeScriptHoldsALease(t *testing.T) {
	expectOutput(t, typescriptProject, node+" first.js", firstOutput)
	expectOutput(t, typescriptProject, deno+" first.js", firstOutput)
}

func TestTheWebhookFulfilsEachEventOnce(t *testing.T) {
	const want = `^fulfilling 1
Error: out of stock
fulfilling 1
held
200 {"receipt":"receipt 2"}
200 {"receipt":"receipt 2"}
fulfilling 2
200 {"receipt":"receipt 3"}
fulfilling free
200 {}
200 {}
$`
	expectOutput(t, typescriptProject, node+" deliver.js", want)
	expectOutput(t, typescriptProject, deno+" deliver.js", want)
}

func TestTheTypeScriptClientPassesItsOwnTests(t *testing.T) {
	const files = " test/calls.test.js test/holding.test.js test/once.test.js test/fence.test.js test/loops.test.js test/setup.test.js"
	expectOutput(t, typescriptProject, withServices(t, "node --test"+files), `# pass [1-9]`)
	expectOutput(t, typescriptProject, withServices(t, strings.Replace(deno, "run", "test --no-check --allow-run --allow-sys", 1)+files), `ok \| [1-9]\d* passed`)
}

func TestTheRecipesInTypeScriptDoWhatTheySay(t *testing.T) {
	expectOutput(t, typescriptProject, withServices(t, "node --test recipes.js"), `# pass 7\n`)
}

func TestTheTypeScriptPackageLoadsInCommonJS(t *testing.T) {
	for _, module := range []string{"commonjs", "node16"} {
		run(typescriptProject()+"/commonjs", modules+"/.bin/tsc use.ts --strict --target es2020 --types node --module "+module+" --outDir "+module)
		expectOutput(t, typescriptProject, node+" commonjs/"+module+"/use.js", "^true 1\n$")
	}
	expectOutput(t, typescriptProject, node+" mixed.js", "^true\n$")
}
