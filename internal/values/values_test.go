package values

import (
	"strings"
	"testing"
	"time"
)

// check holds a parser to what it must read, and what it must refuse.
func check[T comparable](t *testing.T, parse func(string) (T, error), good map[string]T, bad ...string) {
	t.Helper()
	for text, want := range good {
		if got, err := parse(text); err != nil || got != want {
			t.Errorf("%q: got %v, %v, want %v", text, got, err, want)
		}
	}
	for _, text := range bad {
		if got, err := parse(text); err == nil {
			t.Errorf("%q: got %v, want an error", text, got)
		}
	}
}

func TestDurationsHaveSecondsUnitsOrDays(t *testing.T) {
	check(t, Duration, map[string]time.Duration{
		"0": 0, "30": 30 * time.Second, " 1.5\r\n": 1500 * time.Millisecond, "6e1": time.Minute, `"90s"`: 90 * time.Second,
		"1us": time.Millisecond, "7d": 7 * Day, "1h 30m": 90 * time.Minute, "1d\u00a012h": 36 * time.Hour, "1d12h": 36 * time.Hour, "1.5d": 36 * time.Hour, "1d0h30m": Day + 30*time.Minute,
	}, "", "-1", "-1d", "1d-1h", "1d12", "1 30m", "1h 30", "1d0", "d", "1d1d", "1h1d", "1..d", "1M", "1w", "1,5", "NaN", "Inf", "0x10", "1_0", "1e99", "999999d", `"30`)
	check(t, TTL, map[string]time.Duration{"1d": Day, "1": time.Second}, "1d1ms", "0.999")
}

func TestIntegersAreDecimalHoweverTheyArePadded(t *testing.T) {
	check(t, Priority, map[string]int{"010": 10, "08": 8, " 7\r": 7, "-03": -3, "7.0": 7, "1e3": 1000, "'5'": 5}, "", "0x10", "1.5", "1_0", "1000001")
	check(t, ExitCode, map[string]int{"0": 0, "255": 255}, "256", "-1", "-200")
	if _, err := ExitCode("-9"); err == nil || !strings.Contains(err.Error(), "send 137") {
		t.Errorf("got %v", err)
	}
}

func TestATickIsReadAsCommonToolsPrintIt(t *testing.T) {
	good := map[string]time.Time{}
	for _, text := range []string{
		"2026-01-02T03:00:00Z", "2026-01-02t03:00:00.000z", "2026-01-02T03:00:00+0000", "2026-01-02 04:00:00+01:00", "2026-01-02 03:00:00+00",
		"2026-01-02T04:00:00 01:00", "2026-01-02 04:00:00 +0100", "2026-01-02 04:00:00  0100", "2026-01-01 22:00:00 -0500",
		"2026-01-02 03:00:00 UTC", "2026-01-02T03:00+00:00", "2026-01-02T03:00:00,000000000+00:00", `"2026-01-02T03:00:00Z"` + "\n",
	} {
		good[text] = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)
	}
	check(t, Tick, good, "", "2026-01-02", "2026-01-02T03:00:00", "2026-01-02 03:00", "2026-01-02 03:00:00 CST", "1767322800", "1970-01-01T00:00:00Z")
}

func TestQuotesAreDroppedOnlyFromASecretOfOurMaking(t *testing.T) {
	const made, chosen = "ABCDEFGHIJKLMNOPQRSTUVWXY2", `"a-secret-with-its-quotes"`
	check(t, Secret, map[string]string{made + "\r\n": made, `"` + made + `"`: made, "'" + made + "'\n": made, chosen: chosen}, "short", "with a space in it")
}

func TestAKeyIsReadFromALineOfAnEnvironmentFile(t *testing.T) {
	for _, text := range []string{"lsk_A", " lsk_A\r\n", `"lsk_A"`, "“lsk_A”", "KEY=lsk_A", "export LEASESVC_API_KEY='lsk_A'\n", `key = "lsk_A"`, `"KEY=lsk_A"`} {
		if got := Key(text); got != "lsk_A" {
			t.Errorf("%q: got %q", text, got)
		}
	}
	for _, padded := range []string{"YWI=", "YQ=="} { // a gateway in front may have keys of its own
		if got := Key(padded); got != padded {
			t.Errorf("%q: got %q", padded, got)
		}
	}
}
