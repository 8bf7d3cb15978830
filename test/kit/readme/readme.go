// Package readme types the commands of the manual, as a new user would.
package readme

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/test/kit/testbin"
)

// root is the repository, as seen from a package in test/.
const root = "../../"

// FollowSteps runs the README's curl and run steps against a server that has not seen them.
func FollowSteps(t testing.TB, serverURL string) {
	t.Helper()
	RunTwice(t, serverURL, "README.md", "curl ", `"secret":`, `"status":409`)
	RunTwice(t, serverURL, "README.md", "leasesvc run ", "backing up", "released")
}

// FollowCronStep runs the README's crontab until its job starts, which takes up to a minute.
func FollowCronStep(t testing.TB, serverURL string) {
	t.Helper()
	ctx, stop := context.WithTimeout(t.Context(), 3*time.Minute)
	defer stop()
	// As the shell's last command, the daemon takes its place, and so gets the signal.
	cmd := command(ctx, t, serverURL, strings.Replace(block(t, "README.md", "leasesvc cron run"), "leasesvc cron", "exec leasesvc cron", 1))
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	out, err := cmd.StdoutPipe()
	if cmd.Stderr = cmd.Stdout; err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	var printed string
	ran := false
	for lines := bufio.NewScanner(out); lines.Scan(); printed += lines.Text() + "\n" {
		if strings.HasSuffix(lines.Text(), "sending mail") {
			ran = true
			stop()
		}
	}
	if _ = cmd.Wait(); !ran {
		t.Errorf("the README's crontab printed:\n%s", printed)
	}
}

// RunTwice runs the page's first shell block that contains marker. It must print first, and when run again, then.
func RunTwice(t testing.TB, serverURL, page, marker, first, then string) {
	t.Helper()
	script := block(t, page, marker)
	for _, want := range []string{first, then} {
		if out, err := command(t.Context(), t, serverURL, script).CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
			t.Errorf("%s:\n%sprinted %s, %v; want %s", page, script, out, err, want)
		}
	}
}

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

func block(t testing.TB, page, marker string) string {
	t.Helper()
	text, err := os.ReadFile(root + page)
	if err != nil {
		t.Fatal(err)
	}
	for _, block := range shellBlock.FindAllStringSubmatch(string(text), -1) {
		if strings.Contains(block[1], marker) {
			return block[1]
		}
	}
	t.Fatalf("%s has no shell block with %q", page, marker)
	return ""
}

func command(ctx context.Context, t testing.TB, serverURL, script string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sh", "-ec", strings.ReplaceAll(script, "localhost:8080", serverURL))
	cmd.Dir = t.TempDir()
	if err := os.Symlink(testbin.Path(t), filepath.Join(cmd.Dir, "leasesvc")); err != nil {
		t.Fatal(err)
	}
	cmd.Env = []string{"PATH=" + cmd.Dir + ":" + os.Getenv("PATH"), "TZ=UTC", "LEASESVC_URL=" + serverURL}
	return cmd
}
