//go:build linux

package recipes

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
)

func TestAHungLeaderIsReplacedAndAChosenHostTakesOver(t *testing.T) {
	t.Parallel()
	blocks, dir := examples(t, "leader.md", "sh", 4)[2:], t.TempDir()
	server := testbin.Serve(t, "sqlite:"+filepath.Join(dir, "leases.db"))
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	client, err := leasesvc.New(leasesvc.Config{URLs: []string{server.URL}})
	check(err)
	defer client.Close()
	check(os.Symlink(testbin.Path(t), filepath.Join(dir, "leasesvc")))
	// A shell writes them: a child of this process could inherit an open file, which cannot be executed.
	for name, script := range map[string]string{"hostname": `echo "$HOST"`, "daemon": `touch "started-$HOST"; exec sleep 600`, "healthy": `test ! -e "hung-$HOST"`} {
		check(exec.Command("sh", "-c", `printf '#!/bin/sh\n%s\n' "$1" > "$2"; chmod +x "$2"`, "sh", script, filepath.Join(dir, name)).Run())
	}
	shell := func(host, script string) *exec.Cmd {
		cmd := exec.Command("sh", "-ec", strings.ReplaceAll(script, "localhost:8080", server.URL))
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "LEASESVC_URL=" + server.URL, "HOST=" + host}
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		return cmd
	}
	awaitDaemon := func(host string) {
		t.Helper()
		await(t, host+" has started its daemon", func() bool {
			_, err := os.Stat(filepath.Join(dir, "started-"+host))
			return err == nil
		})
	}

	for i, host := range []string{"app-1", "app-2", "app-4", "app-3"} {
		cmd := shell(host, "exec "+blocks[0])
		check(cmd.Start())
		t.Cleanup(func() {
			_ = cmd.Process.Signal(syscall.SIGTERM)
			_ = cmd.Wait()
		})
		await(t, host+" has joined", func() bool {
			lease, _ := client.Get(t.Context(), "primary")
			return lease.Holder == "app-1" && len(lease.Candidates) == i
		})
	}
	awaitDaemon("app-1")
	check(os.WriteFile(filepath.Join(dir, "hung-app-1"), nil, 0o600))
	awaitDaemon("app-2")

	if out, err := shell("", blocks[1]).CombinedOutput(); err != nil || !strings.Contains(string(out), `"holder":"app-3"`) {
		t.Fatalf("%s printed %s, %v", blocks[1], out, err)
	}
	awaitDaemon("app-3")
	if _, err := os.Stat(filepath.Join(dir, "started-app-4")); err == nil {
		t.Error("app-4, which was next in the queue, has led")
	}
}
