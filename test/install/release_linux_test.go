package install

import (
	"archive/zip"
	"bytes"
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

// release runs GoReleaser for this machine's target alone, and returns the folder that it filled.
func release(t *testing.T) string {
	config, err := os.ReadFile(root + "/.goreleaser.yaml")
	must(t, err)
	// GoReleaser's globs reach only into the checkout, where git ignores dist/.
	dist, err := filepath.Abs(fmt.Sprint(root, "/dist/test-", os.Getpid()))
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dist)) })
	narrowed := filepath.Join(t.TempDir(), "goreleaser.yaml")
	config = regexp.MustCompile(`targets: \[.*\]`).ReplaceAll(config, []byte("targets: [linux_"+runtime.GOARCH+"]"))
	config = bytes.ReplaceAll(config, []byte("./dist/"), []byte("./dist/"+filepath.Base(dist)+"/"))
	config = fmt.Appendf(config, "dist: %q\nsnapshot: {version_template: %q}\n", dist, strings.TrimPrefix(version, "v"))
	must(t, os.WriteFile(narrowed, config, 0o600))
	run(t, root, nil, "scripts/tool", "goreleaser", "release", "--snapshot", "--config", narrowed)
	return dist
}

// This and the test of go install run in turn, since one reuses the other's build.
func TestTheFilesOfAReleaseHoldAStaticBinaryThatServes(t *testing.T) {
	dist := release(t)
	named := func(platform, extension string) string {
		return "leasesvc_" + version + "_" + platform + "_" + runtime.GOARCH + extension
	}
	archive, function, deb, rpm := named("linux", ".tar.gz"), named("lambda", ".zip"), named("linux", ".deb"), named("linux", ".rpm")
	const npm, wheel = "leasesvc-0.0.1-installtest.tgz", "leasesvc-0.0.1+installtest-py3-none-any.whl"
	checked := run(t, dist, nil, "sha256sum", "-c", "SHA256SUMS")
	for _, file := range []string{archive, function, deb, rpm, npm, wheel} {
		if !strings.Contains(checked, file+": OK") {
			t.Errorf("the checksums lack %s: %s", file, checked)
		}
	}

	t.Run("archive", func(t *testing.T) {
		run(t, dist, nil, "tar", "-xzf", archive, "leasesvc", "LICENSE")
		binary := filepath.Join(dist, "leasesvc")
		info, err := buildinfo.ReadFile(binary)
		must(t, err)
		if !slices.Contains(info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"}) {
			t.Error("the binary may need a C library")
		}
		expectToServe(t, binary)
	})

	tool, err := filepath.Abs(root + "/scripts/tool")
	must(t, err)

	t.Run("npm", func(t *testing.T) {
		project := t.TempDir()
		run(t, project, nil, "npm", "install", "--prefix", project, "--offline", "--no-audit", filepath.Join(dist, npm))
		if got := run(t, project, nil, tool, "node", "-p", `typeof new (require("leasesvc").Client)().once`); got != "function" {
			t.Errorf("the client's once is %s", got)
		}
	})

	t.Run("wheel", func(t *testing.T) {
		project := t.TempDir()
		run(t, project, nil, tool, "python", "-m", "pip", "install", "--no-index", "--target", ".", filepath.Join(dist, wheel))
		if got := run(t, project, nil, tool, "python", "-c", "import leasesvc; print(leasesvc.Client.__name__)"); got != "Client" {
			t.Errorf("the client is %s", got)
		}
	})

	t.Run("Lambda", func(t *testing.T) {
		files, err := zip.OpenReader(filepath.Join(dist, function))
		must(t, err)
		defer files.Close()
		if !slices.ContainsFunc(files.File, func(f *zip.File) bool { return f.Name == "bootstrap" && f.Mode() == 0o755 }) {
			t.Error("the zip has no bootstrap that Lambda can start")
		}
	})

	t.Run("deb", func(t *testing.T) {
		installed := t.TempDir()
		run(t, dist, nil, "dpkg-deb", "--extract", deb, installed)
		run(t, root, nil, "cmp", "deploy/leasesvc.service", installed+"/usr/lib/systemd/system/leasesvc.service")
		expectToServe(t, installed+"/usr/bin/leasesvc")
	})

	t.Run("rpm", func(t *testing.T) {
		content, err := os.ReadFile(filepath.Join(dist, rpm))
		must(t, err)
		// The header is not compressed, and lists the folders and the files apart.
		for _, entry := range []string{"/usr/bin/", "/usr/lib/systemd/system/", "leasesvc.service"} {
			if !bytes.Contains(content, []byte(entry+"\x00")) {
				t.Errorf("the package does not list %s", entry)
			}
		}
	})
}
