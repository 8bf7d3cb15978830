package cron

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// BusyBox is linked statically, so its clock cannot be faked, and this waits for a real minute.
func TestJobsWrappedForBusyBoxGetTheirVariablesUnderItsCrond(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.check(os.Chmod(s.write("home/probe", probe), 0o755))
	long := strings.Repeat("x", 3000)
	content := "HOME=" + filepath.Join(s.dir, "home") + "\nLEASESVC_URL=" + s.url + "\nLEASESVC_API_KEY_FILE=" + s.keyFile + `
SHELL=/bin/sh
LITERAL=it's $HOME; 100% \% \\
# lease: leased
* * * * * ./probe $(date -u -d @0 '+\%F') 'a\\\\b' ` + long + ` > leased.out
# lease: none
* * * * * ./probe > everywhere.out
`
	wrapped, stderr, code := leasesvcCron(t, content, "wrap", "g", "-", "--busybox")
	if again, _, _ := leasesvcCron(t, wrapped, "wrap", "g", "-", "--busybox"); code != 0 || stderr != "" || again != wrapped {
		t.Fatalf("wrap exited %d: %s\n%s\nand then gave\n%s", code, stderr, wrapped, again)
	}
	wantNone(t, wrapped, s.key)
	s.write("crontabs/root", wrapped)
	s.start(nil, inContainer("sh", "-ec", `mount -t tmpfs none /run; exec busybox crond -f -L /dev/stderr -c "$0/crontabs"`, s.dir)...)

	const literal = `LITERAL=it's $HOME; 100% \% \\` + "\n"
	seen, leased := s.seen("home", "leased")
	wantAll(t, seen, "argument [1970-01-01]\nargument [a\\\\b]\nargument ["+long+"]", literal, "PWD=HOME\n")
	if ended := s.untilEnded("g/leased", 1); !leased || ended.Outcome != "released" {
		t.Errorf("the job ended as %+v (leased: %v)", ended, leased)
	}
	seen, _ = s.seen("home", "everywhere")
	wantAll(t, seen, literal, "PWD=HOME\n")
}
