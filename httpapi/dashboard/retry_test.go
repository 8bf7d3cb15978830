//go:build unix

package dashboard_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/leasesvc/leasesvc/internal/server/keys"
	"github.com/leasesvc/leasesvc/test/kit/testbin"
)

func TestAnAdminReadsWhyAJobFailedAndRunsItAgainOnACronHost(t *testing.T) {
	t.Parallel()
	s, dir := newSite(t), t.TempDir()
	file := func(name, content string) string {
		path := filepath.Join(dir, name)
		must(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	// The next tick is far off, so only the page can start another run.
	spec := fmt.Sprintf("0 %d * * *", time.Now().UTC().Add(-6*time.Hour).Hour())
	script := file("report.sh", `echo "tick $LEASE_TICK"; test -e "$0.mended" || { echo "disk full" >&2; exit 3; }`)
	connection := []string{"--url", s.url, "--api-key-file", file("key", s.key("hosts", keys.Campaign)), "--timezone", "UTC"}
	testbin.Current(t).Run(t, 3, append(append([]string{"run", "shop/report", "--schedule", spec, "--keep-output"}, connection...), "--", "sh", script)...)
	testbin.Start(t, append([]string{"cron", "run", "shop", file("crontab", "# lease: report\n"+spec+" sh "+script+"\n")}, connection...)...)

	b := newTab(t, strings.Replace(s.url, "//", "//anyone:"+s.key("on-call", keys.Admin)+"@", 1)+"/ui")
	b.do(chromedp.Click("#troubled a"))
	b.await(`$("#output pre").textContent.includes("disk full")`, "true")
	tick, err := b.eval(`$("#output pre").textContent.match(/tick \S+/)[0]`)
	must(t, err)
	file("report.sh.mended", "")
	b.do(chromedp.Click("#run-again"))
	b.await(`[$("#term-2 .outcome").textContent, $("#output-2 pre").textContent.trim(), $("#failure")]`, "released,"+tick+",")
}
