package dashboard_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/leasesvc/leasesvc/test/kit/testproc"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of the pages")

// patience is long because test machines are busy.
const patience = 90 * time.Second

var closeBrowser = func() {}

var browser = sync.OnceValues(func() (context.Context, error) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))
	// Otherwise chromedp looks for Chrome under its usual names.
	if path, err := exec.LookPath("chromium"); err == nil {
		options = append(options, chromedp.ExecPath(path))
	}
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	closeBrowser = func() { _ = chromedp.Cancel(ctx); cancel(); stop() }
	return ctx, chromedp.Do(ctx)
})

func TestMain(m *testing.M) {
	m.Run()
	closeBrowser()
}

// tab is a browser window. A script error, or anything that the page's policy
// had to block, fails its test.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func newTab(t *testing.T, url string) *tab {
	t.Helper()
	testproc.SkipIfShort(t, "it needs a browser")
	parent, err := browser()
	if err != nil {
		t.Fatalf("these tests need Chromium on the PATH: %v", err)
	}
	ctx, cancel := chromedp.NewContext(parent, chromedp.WithNewWindow(true))
	b := &tab{t, ctx}
	must(t, chromedp.Do(ctx))
	// Every window behaves as the one in front.
	_, err = chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	must(t, err)
	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for m, err := range messages {
			if err == nil && (m.IsException() || m.Source == "security") {
				t.Errorf("in the browser: %s", m)
			}
		}
	})
	t.Cleanup(func() { cancel(); listening.Wait() })
	b.do(chromedp.EmulateViewport(1120, 640), chromedp.Navigate(url))
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	must(b.t, chromedp.Do(ctx, steps...))
}

func (b *tab) press(keys string) { b.t.Helper(); b.do(chromedp.KeyEvent(keys)) }

// eval runs an expression, in which $ and $$ select elements.
func (b *tab) eval(expression string) (string, error) {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[string](
		`(($, $$) => String(`+expression+`))(s => document.querySelector(s), s => [...document.querySelectorAll(s)])`))
}

func (b *tab) expect(expression, want string) {
	b.t.Helper()
	if got, err := b.eval(expression); err != nil || got != want {
		b.t.Fatalf("%s is %q, want %q (%v)", expression, got, want, err)
	}
}

// await is expect that outlasts refreshes and navigations.
func (b *tab) await(expression, want string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience / 3); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if got, err := b.eval(`document.readyState == "complete" && (` + expression + `)`); err == nil && got == want {
			return
		}
	}
	b.expect(expression, want)
}

// tabTo presses Tab until the element has the focus.
func (b *tab) tabTo(selector string) {
	b.t.Helper()
	quoted, _ := json.Marshal(selector)
	for range 20 {
		b.press("\t")
		if found, _ := b.eval(fmt.Sprintf("document.activeElement.matches(%s)", quoted)); found == "true" {
			b.expect(`getComputedStyle(document.activeElement).outlineStyle`, "solid")
			return
		}
	}
	b.t.Fatalf("Tab does not reach %s", selector)
}

func (b *tab) prefer(scheme string) {
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	must(b.t, err)
}

func (b *tab) expectNoSidewaysScroll() {
	b.t.Helper()
	b.expect(`document.documentElement.scrollWidth - document.documentElement.clientWidth`, "0")
}

func (b *tab) shoot(name string) {
	if *screenshots == "" {
		return
	}
	png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	must(b.t, err)
	must(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o644))
}
