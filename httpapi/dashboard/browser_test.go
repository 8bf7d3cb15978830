package dashboard_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/leasesvc/leasesvc/httpapi"
	"github.com/leasesvc/leasesvc/internal/server/keys"
	"github.com/leasesvc/leasesvc/lease/rules"
)

func TestTheEmptyPageShowsACurlLineThatFillsIt(t *testing.T) {
	t.Parallel()
	s := open(t, newDatabase(t)).serve("/stage")
	token := s.key("ci", keys.Campaign, "it's $(mine)/")
	b := newTab(t, strings.Replace(s.url, "//", "//anyone:"+token+"@", 1)+"/ui")
	b.await(`$("#server").textContent`, s.url)
	b.shoot("empty")
	line, err := b.eval(`$("#empty pre").textContent`)
	must(t, err)
	shell := exec.Command("sh", "-c", line)
	shell.Env = append(shell.Environ(), "LEASESVC_API_KEY="+token)
	if out, err := shell.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", line, err, out)
	}
	b.await(`$("tbody a").textContent`, "it's $(mine)/nightly")
	b.do(chromedp.Click("tbody a"))
	b.await(`$("#holder dd").textContent`, "127.0.0.1")
}

func TestARefreshKeepsFocusAndTypingAndAdmitsAnOutage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	secret := s.acquire(rules.Acquire{Name: "team/job", Holder: "h"})
	b := newTab(t, s.url)
	b.tabTo("#q")
	b.press("tea")
	s.acquire(rules.Acquire{Name: "another", Holder: "h"})
	s.enqueue("another", "first")
	s.enqueue("another", "second")
	b.await(`$("#row-another .waiting").textContent`, "2 waiting")
	b.press("m/")
	b.expect(`document.activeElement.value`, "team/")

	b.tabTo(`a[href$="job"]`)
	s.release("team/job", secret, 3, "")
	b.await(`$("#troubled .wide").textContent`, "The last term failed, exit 3")
	b.expect(`document.activeElement.textContent`, "team/job")

	s.down.Store(true)
	b.await(`$("[role=alert]").innerText.startsWith("The server cannot be reached.")`, "true")
	b.expect(`$$("tbody a").map(a => a.textContent)`, "team/job,another,team/job")
	b.shoot("outage")
	for range 2 {
		b.do(chromedp.Click("#pause"))
		b.expect(`[$("[role=alert]").innerText.startsWith("The server cannot be reached."), $("#live").className]`, "true,stale")
	}
	s.down.Store(false)
	b.await(`$("[role=alert]").innerText`, "")

	b.tabTo("#q")
	b.press(kb.Enter)
	b.await(`$$("tbody a").map(a => a.textContent)`, "team/job")
}

func TestOutputThatIsBeingReadOutlastsTheRunThatWasAskedFor(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.runTick("job", "h", 0, 1, "disk full")
	tick := s.get("job").LastTick()
	s.visit("POST", "/ui/leases/job/retry", "epoch=1").says(t, 303)
	b := newTab(t, s.url+"/ui/leases/job")
	b.expect(`(getSelection().selectAllChildren($("#output pre")), $("#queued") != null)`, "true")
	s.acquire(rules.Acquire{Name: "job", Holder: "h", Tick: tick})
	b.await(`$(".badge").textContent`, "running")
	b.expect(`[getSelection(), $("#newer") != null]`, "disk full,true")
}

// G1: a revoke never cuts short a term that the admin did not see.
func TestARevokeByKeyboardEndsOnlyTheTermThatWasShown(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	secret := s.acquire(rules.Acquire{Name: "team/job", Holder: "old"})
	b := newTab(t, s.url+"/ui/leases/team%2Fjob")
	b.tabTo(".revoke summary")
	b.press(kb.Enter + "\t")
	b.press(kb.Escape)
	b.expect(`[$("details.revoke").open, document.activeElement.nodeName]`, "false,SUMMARY")
	b.press(kb.Enter + "\tstuck")
	b.shoot("confirm")

	s.release("team/job", secret, 0, "")
	s.acquire(rules.Acquire{Name: "team/job", Holder: "new"})
	b.await(`$("#holder dd").textContent`, "new")
	b.expect(`[document.activeElement.value, ...$$(".revoke strong").map(e => e.textContent)]`, "stuck,Revoke epoch 1, held by old?")
	b.press(kb.Enter)
	b.await(`$("h1").textContent`, "Nothing was revoked")
	b.shoot("too-late")
	if state := s.get("team/job").State(); state != rules.StateHeld {
		t.Fatalf("the later term is %s", state)
	}

	b.tabTo("main a")
	b.press(kb.Enter)
	b.await(`$("h1").textContent`, "team/job")
	b.tabTo(".revoke summary")
	b.press(kb.Enter + "\t" + kb.Enter)
	b.await(`$(".badge").textContent`, "revoked")
	b.tabTo(".revoke summary")
	b.press(kb.Enter + "\tgone\t \t" + kb.Enter)
	b.await(`$(".badge").textContent`, "free")
	if ended := s.get("team/job").Previous; ended.Epoch != 2 || ended.Outcome != rules.Revoked {
		t.Errorf("the forced revoke left %+v", ended)
	}
}

func TestMarkupInUsersTextStaysText(t *testing.T) {
	t.Parallel()
	markup := func(what string) string {
		return what + `"'></title></pre></svg><em id=live>&lt;{{.}}<script>throw 1</script>`
	}
	name := "../a/%2F?b#c\\ +é" + markup("") + strings.Repeat("W", 100)
	value := "\n" + markup("value") + "\n" + strings.Repeat("W", 300)
	s := newSite(t)
	secret := s.acquire(rules.Acquire{Name: name, Holder: markup("past"), Key: markup("key")})
	must(t, s.service.SaveOutput(t.Context(), name, secret, value+"\x1b[31mred\x1b[0m\a\u202e", false, false))
	s.release(name, secret, 1, markup("note"))
	s.acquire(rules.Acquire{Name: name, Holder: markup("holder"), Value: &value})
	s.enqueue(name, markup("candidate"))

	b := newTab(t, s.url+"/ui?q="+url.QueryEscape(name[:60]))
	b.do(chromedp.EmulateViewport(340, 700))
	check := func(texts map[string]string) {
		t.Helper()
		for selector, want := range texts {
			b.expect(fmt.Sprintf(`$(%q).textContent`, selector), want)
		}
		b.expect(`[$$("em").length, document.scripts.length]`, "0,1")
		b.expectNoSidewaysScroll()
	}
	b.expect(`$("#q").value`, name[:60])
	check(map[string]string{"tbody a": name, "[data-label=Holder] bdi": markup("holder")})
	b.do(chromedp.Click("tbody a"))
	b.await(`document.title`, name+" · leasesvc")
	b.do(chromedp.Click("#term-1 a"))
	b.await(`location.search`, "?output=1")

	// This arrives by a refresh, which is a second way into the page.
	_, err := s.service.Revoke(t.Context(), rules.Revoke{Name: name, Epoch: 2, Reason: markup("reason")})
	must(t, err)
	_, err = s.service.Pause(t.Context(), rules.Pause{Name: name, Reason: markup("pause")})
	must(t, err)
	b.await(`$("#paused .note").textContent`, markup("pause"))
	b.await(`$("#revocation .note").textContent`, markup("reason"))
	check(map[string]string{
		"h1": name, "#holder dd": markup("holder"), "#value pre": value, "#queue li": markup("candidate"), ".lanes bdi": markup("holder"),
		"#term-1 bdi": markup("past"), "#term-1 small bdi": markup("key"), "#term-1 .note": markup("note"), "#output pre": value + "red\uFFFD\uFFFD",
	})
	b.shoot("markup")
	b.do(chromedp.Click(".revoke summary"), chromedp.Click("[name=force]"), chromedp.Click(".danger"))
	b.await(`$("#term-2 .outcome").textContent`, "revoked")
}

func TestMarkupInAGroupsTextStaysText(t *testing.T) {
	t.Parallel()
	const markup = `"'><em>&lt;{{.}}<script>throw 1<\script>`
	s := newSite(t)
	s.report("group"+markup, "host"+markup, "v1", "job"+markup)
	name := "group" + markup + "/job" + markup
	s.runTick(name, "holder"+markup, 0, 1, "output"+markup)

	b := newTab(t, s.url+"/ui")
	shows := func(selector, text string) {
		t.Helper()
		b.await(fmt.Sprintf(`$(%q).textContent`, selector), text)
		b.expect(`[$$("em").length, document.scripts.length]`, "0,1")
	}
	shows("#troubled tbody a", name)
	shows("#groups a", "group"+markup)
	b.do(chromedp.Click("#groups a"))
	shows("#hosts tbody bdi", "host"+markup)
	shows("#day .lanes a", name)
	b.do(chromedp.Click("#jobs tbody a"))
	shows("#output pre", "output"+markup)
	shows("#failure bdi", "holder"+markup)
}

func TestADoubleClickedForcedRevokeSaysThatTheTermWasRevoked(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.acquire(rules.Acquire{Name: "job", Holder: "old"})
	b := newTab(t, s.url+"/ui/leases/job")
	// As on a slow link, the first click is carried out and its answer never comes.
	var clicked atomic.Bool
	s.intercept.Store(new(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPost && !clicked.Swap(true) {
			next.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusNoContent) // the browser stays on the page
		} else {
			next.ServeHTTP(w, r)
		}
	}))
	b.do(chromedp.Click(".revoke summary"), chromedp.Click("[name=force]"), chromedp.Click(".danger"))
	b.await(`$("#term-1 .forced").textContent`, "by force")
	b.do(chromedp.Click(".danger"))
	b.await(`$("h1").textContent`, "It was revoked")
}

func TestForceIsNotTickedForTheSuccessorAfterBack(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.acquire(rules.Acquire{Name: "job", Holder: "old"})
	b := newTab(t, s.url+"/ui/leases/job?from=chat")
	b.do(chromedp.Click(".revoke summary"), chromedp.Click("[name=force]"), chromedp.Click(".danger"))
	b.await(`[location.search, $(".badge").textContent]`, ",free")
	s.acquire(rules.Acquire{Name: "job", Holder: "new"})
	_, _ = b.eval(`history.back()`) // the answer may be lost to the navigation
	b.await(`[location.search, $(".revoke strong").textContent]`, "?from=chat,Revoke epoch 2, held by new?")
	b.do(chromedp.Click(".revoke summary"))
	b.expect(`$("[name=force]").checked`, "false")
}

func TestAPausedRefreshTellsItsTimeAndAnErrorPageRecovers(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.acquire(rules.Acquire{Name: "job", Holder: "h"})
	// A service whose database is closed gives the real page for an outage.
	broken := open(t, s.database)
	broken.store.Close()
	outage := httpapi.New(httpapi.Config{Service: broken.service})
	s.intercept.Store(new(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { outage.ServeHTTP(w, r) }))
	b := newTab(t, s.url+"/ui/leases/job")
	b.await(`$("h1").textContent`, "Service Unavailable")
	s.intercept.Store(nil)
	b.await(`$("#holder dd").textContent`, "h")

	b.await(`$("#pause").hidden`, "false")
	b.do(chromedp.Click("#pause"))
	b.await(`/^Paused, as of .*\d:\d\d/.test($("[role=alert]").innerText)`, "true")
	b.do(chromedp.Click("#pause"))
	b.await(`$("[role=alert]").innerText`, "")
}

func TestAReasonThatIsTooLongComesBackInItsForm(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.acquire(rules.Acquire{Name: "team/job", Holder: "h"})
	b := newTab(t, s.url+"/ui/leases/team/job")
	reason := strings.Repeat("障", 400)
	b.do(chromedp.Click(".revoke summary"), chromedp.Click("[name=force]"))
	b.expect(`$(".revoke [name=reason]").value = "`+reason+`"`, reason)
	b.do(chromedp.Click(".danger"))
	b.await(`$("#problem p").textContent`, "reason is 1200 bytes long, and the limit is 1024.")
	b.expect(`[$("[name=reason]").value, $("[name=force]").checked]`, reason+",true")
	b.shoot("too-long")
	b.expect(`$("[name=reason]").value = "障害"`, "障害")
	b.do(chromedp.Click(".danger"))
	b.await(`$("#term-1 .revocation").textContent`, "Forced, reason: 障害")
}
