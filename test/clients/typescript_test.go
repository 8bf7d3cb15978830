//go:build linux

package clients

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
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
	write(dir+"/webhook.ts", examples("serverless.md", "ts")[0])
	write(dir+"/first.ts", strings.Replace(examples("typescript.md", "ts")[0], localServer, "process.env.LEASESVC_URL!", 1))
	write(dir+"/manual.ts", strings.Join(examples("typescript.md", "ts"), "\n"))
	run(dir, modules+"/.bin/tsc")
	return dir
})

func TestTheFirstExampleInTypeScriptHoldsALease(t *testing.T) {
	expectOutput(t, typescriptProject, node+" first.js", firstOutput)
	expectOutput(t, typescriptProject, deno+" first.js", firstOutput)
}

func TestTheWebhookFulfilsEachEventOnce(t *testing.T) {
	const want = `^fulfilling 1
Error: out of stock
fulfilling 1
held
200 "receipt 2"
200 "receipt 2"
fulfilling 2
200 "receipt 3"
$`
	expectOutput(t, typescriptProject, node+" deliver.js", want)
	expectOutput(t, typescriptProject, deno+" deliver.js", want)
}

func TestTheTypeScriptClientPassesItsOwnTests(t *testing.T) {
	expectOutput(t, typescriptProject, "node --test test/calls.test.js test/holding.test.js", `# pass [1-9]`)
	expectOutput(t, typescriptProject, strings.Replace(deno, "run", "test --no-check", 1)+" test/calls.test.js test/holding.test.js", `ok \| [1-9]\d* passed`)
}
