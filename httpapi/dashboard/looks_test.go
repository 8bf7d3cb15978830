package dashboard_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/leasesvc/leasesvc/lease/rules"
)

const fleetAge = 14 * 24 * time.Hour

const backupFailure = `dumping orders (41.2 GB)
dumping customers (3.8 GB)
dumping events (118.5 GB)
pg_dump: error: could not write to output file: No space left on device
/srv/backup has 0 of 500 GB free
`

// fleet is two weeks in the life of a small cluster.
func fleet(s *site, crontab *rules.Crontab) {
	end := time.Now().Add(fleetAge)
	var hosts sync.WaitGroup
	defer hosts.Wait()
	// job runs a schedule's last ticks. A letter says what becomes of each: it
	// succeeds (.), fails (F), or is never started (-).
	job := func(name, spec, zone string, usual time.Duration, fates string) {
		parsed := s.cron(spec, zone)
		if strings.HasPrefix(name, crontab.Group) {
			crontab.Jobs = append(crontab.Jobs, s.declare(name, spec, zone))
		}
		ticks := make([]time.Time, len(fates))
		for i, before := len(fates)-1, end.Add(-2*usual); i >= 0; i-- {
			ticks[i] = parsed.Latest(before)
			before = ticks[i].Add(-time.Second)
		}
		hosts.Go(func() {
			time.Sleep(time.Until(ticks[0]) - time.Minute)
			s.expect(name, spec, zone)
			for i, fate := range fates {
				time.Sleep(time.Until(ticks[i]))
				host, lasts := fmt.Sprint("worker-", i*5%3+1), usual*time.Duration(80+i*37%35+i)/100
				switch fate {
				case '.':
					s.runTick(name, host, lasts, 0, "")
				case 'F':
					s.runTick(name, host, lasts/2, 2, backupFailure)
				}
			}
		})
	}
	job("nightly/backup", "0 3 * * *", "Europe/Berlin", 20*time.Minute, "......-.....F")
	job("nightly/invoices", "30 6 * * *", "Europe/Berlin", 4*time.Minute, "............")
	job("nightly/reindex", "0 1 * * *", "Europe/Berlin", 50*time.Minute, "....F.......")
	job("nightly/sync-stock", "*/10 * * * *", "Europe/Berlin", 2*time.Minute, strings.Repeat(".", 110))
	job("web/rotate-logs", "15 * * * *", "UTC", 10*time.Second, "..........---")
	job("web/sitemap", "0 */6 * * *", "UTC", time.Minute, "........F...")

	time.Sleep(fleetAge - 9*time.Hour)
	pods := []string{"billing-api-7d9f8b6c5d-x2k4p", "billing-api-7d9f8b6c5d-q8r7w", "billing-api-7d9f8b6c5d-m5n3z"}
	for i, exitCode := range []int{0, 0, rules.NoExitCode, 0, 1, 0} {
		lasts := time.Duration(50+i*37%60) * time.Minute
		secret := s.acquire(rules.Acquire{Name: "billing/leader", Holder: pods[i%3], TTL: lasts})
		time.Sleep(lasts - time.Second)
		switch exitCode {
		case 0:
			s.release("billing/leader", secret, 0, "")
		case 1:
			s.release("billing/leader", secret, 1, "out of memory")
		}
		time.Sleep(2 * time.Second)
	}
	for _, pod := range []string{"importer-1", "importer-2"} {
		s.acquire(rules.Acquire{Name: "partner-api", Holder: pod, Slots: 2, TTL: 3 * time.Hour})
	}
	s.run("deploy/production", "ci-run-4182", 0)
	s.acquire(rules.Acquire{Name: "billing/leader", Holder: pods[0], TTL: 3 * time.Hour, Value: new("10.0.4.17:7000")})
	for i := range 500 {
		s.once(fmt.Sprint("webhook/evt_", i))
	}
	hosts.Wait()
	_, err := s.service.Pause(s.t.Context(), rules.Pause{Name: "nightly/reindex", Reason: "The search cluster is being upgraded", Key: "ops"})
	must(s.t, err)
}

// contrast is the lowest WCAG ratio of any text to the cards behind it.
const contrast = `(() => {
	const light = color => color.match(/[\d.]+/g).slice(0, 3)
		.reduce((sum, c, i) => sum + [.2126, .7152, .0722][i] * ((c / 255 + .055) / 1.055) ** 2.4, .05);
	const card = light(getComputedStyle($(".card")).backgroundColor);
	return Math.min(...$$("main :not(.danger, .primary)").filter(e => e.innerText).map(e => light(getComputedStyle(e).color))
		.map(text => Math.max(text / card, card / text)));
})()`

// With -screenshots, first-light-1120.png is the picture for docs/dashboard.png.
func TestPagesAreLegibleInLightAndDarkOnDesktopAndPhone(t *testing.T) {
	t.Parallel()
	crontab := rules.Crontab{Group: "nightly"}
	s := open(t, withPast(t, fleetAge, func(s *site) { fleet(s, &crontab) })).serve("")
	s.reportCrontab("worker-3", "5d1e09c2", crontab)
	s.reportCrontab("worker-1", "a83f77b0", crontab)
	s.reportCrontab("worker-2", "a83f77b0", crontab)
	_, err := s.service.Trigger(t.Context(), rules.Trigger{Name: "nightly/invoices"})
	must(t, err)
	secret := s.acquire(rules.Acquire{Name: "nightly/invoices", Holder: "worker-2", Triggered: true})
	must(t, s.service.SaveOutput(t.Context(), "nightly/invoices", secret, "1,204 invoices are due\nsent 300\n", false, true))
	s.enqueue("billing/leader", "billing-api-7d9f8b6c5d-q8r7w")
	s.enqueue("billing/leader", "billing-api-7d9f8b6c5d-m5n3z")
	b := newTab(t, s.url)
	for page, path := range map[string]string{
		"first": "/ui", "search": "/ui?q=in", "group": "/ui/groups/nightly", "lease": "/ui/leases/billing%2Fleader",
		"job": "/ui/leases/nightly%2Fbackup", "running": "/ui/leases/nightly%2Finvoices", "slots": "/ui/leases/partner-api",
	} {
		b.do(chromedp.Navigate(s.url + path))
		for scheme, card := range map[string]string{"light": "rgb(255, 255, 255)", "dark": "rgb(24, 28, 37)"} {
			b.prefer(scheme)
			b.expect(`getComputedStyle($(".card")).backgroundColor`, card)
			b.expect(contrast+" >= 4.5", "true")
			for _, width := range []int64{360, 880, 1120} {
				b.do(chromedp.EmulateViewport(width, 600))
				b.expectNoSidewaysScroll()
				b.expect(`matchMedia("(min-width: 800px)").matches == $$("thead").every(e => e.offsetHeight) || !$("thead")`, "true")
				b.expect(`$$("td, th, dd, .lanes bdi").filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.innerText)`, "")
				b.expect(`$$(".heading :is(input, select)").filter(e => e.offsetWidth && e.offsetWidth < 120).map(e => e.name)`, "")
				b.shoot(fmt.Sprint(page, "-", scheme, "-", width))
			}
		}
	}

	b.do(chromedp.EmulateViewport(360, 700), chromedp.Navigate(s.url+"/ui/leases/billing%2Fleader"), chromedp.Click(".revoke summary"))
	b.expect(`$("[name=force]").getBoundingClientRect().width`, "24")
	b.expectNoSidewaysScroll()
	b.shoot("revoke-360")
}
