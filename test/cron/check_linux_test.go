package cron

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/leasesvc/leasesvc/test/kit/testbin"
)

func TestCheckListsTheJobsWithNoServer(t *testing.T) {
	const content = "\ufeffCRON_TZ=Asia/Tokyo\r\n# lease: backup --attempts 2 --max-runtime 1d\r\n0 3 * * * tar c . > $(date +\\%F)\r\n@hourly /bin/cat \x1b[2J%hi\r\n@reboot warm"
	stdout, stderr, code := leasesvcCron(t, content, "check", "shop", "-", "--json")
	lines := strings.Split(strings.TrimSpace(stdout), "\n")
	if code != 0 || len(lines) != 3 {
		t.Fatalf("check exited %d:\n%s%s", code, stdout, stderr)
	}
	wantAll(t, lines[0], `{"line":3,"name":"shop/backup","schedule":"0 3 * * *","timezone":"Asia/Tokyo","command":"tar c . \u003e $(date +%F)"`, `T18:00:00Z"}`)
	wantAll(t, lines[1], `"name":"shop/cat-`, `"input":"hi\n"`)
	wantAll(t, lines[2], `"schedule":"@reboot"`, `"every_host":true`)
	wantAll(t, stderr, "starts a new history")
	wantNone(t, stderr, "MAILTO")

	table, _, _ := leasesvcCron(t, content, "check", "shop", "-")
	wantAll(t, table, "NEXT TICK", "shop/backup", "18:00:00 UTC", `\x1b[2J`, "(every host)")
	wantNone(t, table, "USER")
	table, _, _ = leasesvcCron(t, "@daily www-data job", "check", "shop", "-", "--system")
	wantAll(t, table, "USER", "www-data  job")

	_, stderr, _ = leasesvcCron(t, "MAILTO=ops\n# lease: named\n@daily job", "check", "shop", "-")
	wantAll(t, stderr, "sends no mail")
	wantNone(t, stderr, "new history")

	_, stderr, _ = leasesvcCron(t, "# lease: named\n@daily job &> /dev/null", "check", "shop", "-")
	wantAll(t, stderr, "warning: ", "&>")

	_, stderr, _ = leasesvcCron(t, "# only a comment", "check", "shop", "-")
	wantAll(t, stderr, "has no jobs")
}

func TestAFaultExits64WithItsLineAndPrintsNoCrontab(t *testing.T) {
	for content, want := range map[string]string{
		"# lease: x --ttl 3d\n@daily job":                          "line 2: ",
		"# lease: x --nonsense\n@daily job":                        "line 2: unknown flag: --nonsense",
		"# lease: x --ttl 5s --confirm-within 6s\n@daily job":      "line 2: --confirm-within",
		"# lease: x --url leases\n@daily job":                      "line 2: --url",
		"# lease: x --help\n@daily job":                            "line 2: ",
		"@daily leasesvc run x --schedule @daily -- a | gzip > f":  "line 2: gzip is outside the lease",
		"@daily leasesvc run x --schedule '0 3 * * *' -c 'a && b'": "line 2: --schedule",
		"61 * * * * a\n* 25 * * * b":                               "line 3: hour",
	} {
		for _, command := range []string{"check", "wrap", "run"} {
			stdout, stderr, code := leasesvcCron(t, "@daily good\n"+content, command, "g", "-")
			if code != 64 || stdout != "" || !strings.Contains(stderr, "leasesvc: standard input: "+want) {
				t.Errorf("%s of %q exited %d:\n%s%s", command, content, code, stdout, stderr)
			}
		}
	}
	for _, args := range [][]string{{"g"}, {"g", "/nonexistent"}, {"g", "/"}, {"g", "/dev/zero"}, {"", "-"}, {"g", "-", "--timezone", "Mars"}} {
		if _, stderr, code := leasesvcCron(t, "@daily job", append([]string{"check"}, args...)...); code != 64 || stderr == "" {
			t.Errorf("check %q exited %d: %s", args, code, stderr)
		}
	}
}

func TestAFaultInAFlagDoesNotRepeatItsValue(t *testing.T) {
	for flags, want := range map[string]string{
		"--ttl hunter2":                  "--ttl: must be",
		"--late=hunter2":                 "--late must be",
		"--timezone hunter2":             "--timezone: unknown time zone",
		"--keep-output=hunter2":          "--keep-output takes no value",
		"--password=hunter2":             "unknown flag: --password",
		"-phunter2":                      "unknown flag: -p",
		"---hunter2":                     "too many dashes",
		"--url ftp://:hunter2@localhost": "--url",
		"--url localhost/hunter2":        "--url",
		"--url http://localhost:hunter2": "--url",
	} {
		_, stderr, code := leasesvcCron(t, "# lease: x "+flags+"\n@daily job", "check", "g", "-")
		if code != 64 || !strings.Contains(stderr, want) || strings.Contains(stderr, "hunter2") {
			t.Errorf("%s exited %d: %s", flags, code, stderr)
		}
	}
}

func TestWrapWritesThePathByWhichItWasFound(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "my bin")
	if err := os.Mkdir(dir, 0o755); err != nil || os.Symlink(testbin.Path(t), filepath.Join(dir, "leasesvc")) != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("/bin/sh", "-c", "echo '@daily job' | leasesvc cron wrap g -")
	cmd.Env = []string{"PATH=" + dir, "TZ=UTC"}
	wantAll(t, string(must(cmd.Output())), "@daily '"+dir+"/leasesvc' run g/job-")
}

func TestTheManualsCrontabsPassTheCheck(t *testing.T) {
	var manual string
	for _, page := range []string{"cron.md", "reference/crontab.md", "scheduled-commands.md"} {
		manual += string(must(os.ReadFile("../../docs/" + page)))
	}
	blocks := regexp.MustCompile("(?s)```crontab\n(.*?)```").FindAllStringSubmatch(manual, -1)
	if len(blocks) == 0 {
		t.Fatal("the manual has no crontab")
	}
	for _, block := range blocks {
		if _, stderr, code := leasesvcCron(t, "LEASESVC_URL=https://leases.example.com\n"+block[1], "wrap", "shop", "-", "--timezone", "UTC"); code != 0 || stderr != "" {
			t.Errorf("%s: exit code %d: %s", block[1], code, stderr)
		}
	}
}
