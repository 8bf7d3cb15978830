package upgrade

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
	"github.com/leasesvc/leasesvc/test/kit/testdb"
)

func TestTheCommandsOfEachReleaseWorkAgainstThisServer(t *testing.T) {
	t.Parallel()
	for i, release := range testbin.Releases(t) {
		t.Run(fmt.Sprint("format ", i+1), func(t *testing.T) {
			t.Parallel()
			database := testdb.URL(t)
			server := testbin.Serve(t, database)
			keyFile := filepath.Join(t.TempDir(), "key")
			created := testbin.Current(t).Run(t, 0, "keys", "create", "ops", "--role", "admin", "--database", database)
			if err := os.WriteFile(keyFile, regexp.MustCompile(`lsk_\S+`).Find([]byte(created)), 0o600); err != nil {
				t.Fatal(err)
			}

			const secret = " --secret a-secret-that-the-caller-proposes"
			for _, step := range []struct {
				command  string
				exitCode int
				prints   string
			}{
				{"run db/backup --schedule @yearly -- echo backed-up", 0, "backed-up"},
				{"run db/backup --schedule @yearly --skip-exit-code 9 -- echo backed-up", 9, ""},
				{"run flaky --schedule @yearly --attempts 2 -- false", 1, ""},
				{"run flaky --schedule @yearly --attempts 2 -- printenv LEASE_PREVIOUS", 0, "failed"},
				{"run leader --standby -- printenv LEASE_EPOCH", 0, "1"},
				{"run leader --wait 5m -- printenv LEASE_EPOCH", 0, "2"},
				{"acquire deploy --ttl 1h --holder web-1" + secret, 0, ""},
				{"run deploy -- true", 75, ""},
				{"renew deploy --value rolling" + secret, 0, ""},
				{"status deploy", 0, "rolling"},
				{"ls", 0, "web-1"},
				{"revoke deploy --epoch 1 --reason stuck", 0, ""},
				{"renew deploy" + secret, 76, ""},
				{"release deploy" + secret, 0, ""},
				{"history deploy", 0, "stuck"},
				{"forget deploy", 0, ""},
				{"status deploy", 1, ""},
			} {
				words := strings.Fields(step.command)
				args := append([]string{words[0], "--url", server.URL, "--api-key-file", keyFile}, words[1:]...)
				if printed := release.Run(t, step.exitCode, args...); !strings.Contains(printed, step.prints) {
					t.Errorf("%s printed %q, want %q", step.command, printed, step.prints)
				}
			}
		})
	}
}

func TestTheFirstReleasesRunTakesAPauseForARefusalThatItKnows(t *testing.T) {
	t.Parallel()
	c := newCaller(t, testbin.Serve(t, testdb.URL(t)).URL)
	c.must(c.Pause(t.Context(), "job", leasesvc.PauseOptions{}))
	testbin.Releases(t)[0].Run(t, 0, "run", "job", "--url", c.url, "--schedule", "@yearly", "--", "false")
	testbin.Releases(t)[0].Run(t, 75, "run", "job", "--url", c.url, "--", "false")
	testbin.Releases(t)[0].Run(t, 0, "status", "job", "--url", c.url)
}
