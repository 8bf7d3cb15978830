package leasesvc_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"go/build"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/clients/go/leasesvctest"
	"github.com/leasesvc/leasesvc/test/kit/testproxy"
)

func TestTheClientImportsOnlyTheStandardLibrary(t *testing.T) {
	// With every file included, no build constraint can hide an import.
	everything := build.Default
	everything.UseAllFiles = true
	imports := must(everything.ImportDir(".", 0)).Imports
	if len(imports) == 0 {
		t.Fatal("found no imports at all")
	}
	const own = "internal/stored"
	for _, path := range append(imports, must(everything.ImportDir(own, 0)).Imports...) {
		if strings.HasSuffix(path, "/clients/go/"+own) {
			continue
		}
		if root, _, _ := strings.Cut(path, "/"); strings.Contains(root, ".") || root == "C" {
			t.Errorf("imports %s", path)
		}
	}
}

func TestNewRefusesAConfigurationThatCannotWork(t *testing.T) {
	good := []string{"http://" + hostA}
	configs := []leasesvc.Config{
		{},
		{URLs: good, RetryFor: -1},
		{URLs: good, APIKey: "hunter2\nhunter3"},
		{URLs: good, TLS: &tls.Config{}, Transport: &wire{}},
	}
	for _, url := range []string{"", "localhost:8080", "ftp://localhost", "http://", "http://:80", "http://a,http://b", "http://localhost?key=hunter2", "http://me:hunter2@local host"} {
		configs = append(configs, leasesvc.Config{URLs: []string{url}})
	}
	for i, config := range configs {
		_, err := leasesvc.New(config)
		wantErr(t, err, leasesvc.ErrInvalid)
		if strings.Contains(err.Error(), "hunter2") {
			t.Errorf("configuration %d: %q shows a credential", i, err)
		}
	}
}

func TestURLsAndKeysAreTakenAsPeopleSaveThem(t *testing.T) {
	for want, config := range map[string]leasesvc.Config{
		"http://localhost:1/leases Bearer key":         {URLs: []string{" http://localhost:1/ \r\n"}, APIKey: "\ufeffkey\r\n"},
		"https://localhost/under/leases ":              {URLs: []string{"HTTPS://localhost/under//"}},
		"http://localhost:1/leases Basic bWU6a2V5Cg==": {URLs: []string{"http://me:key%0A@localhost:1"}},
	} {
		var got string
		config.Transport = &wire{fault: func(x *exchange) reply {
			got = x.URL.String() + " " + x.Header.Get("Authorization")
			return canned(http.StatusOK, "application/json", `{"leases":[]}`)
		}}
		must(must(leasesvc.New(config)).List(t.Context(), leasesvc.ListOptions{}))
		if got != want {
			t.Errorf("sent %q, want %q", got, want)
		}
	}
}

func TestSecretsAndKeysAreNeverPrinted(t *testing.T) {
	inWorld(t, func(w *world) {
		var out bytes.Buffer
		show := func(value any) {
			fmt.Fprintf(&out, "%v %+v %#v %s %q\n", value, value, value, value, value)
			slog.New(slog.NewTextHandler(&out, nil)).Info("", "value", value)
		}
		wire := &wire{handler: w.handler, fault: func(x *exchange) reply {
			if x.route == "release" {
				return reset(x)
			}
			x.Request = x.Clone(x.Context())
			x.Header.Del("Authorization")
			return x.pass()
		}}
		config := leasesvc.Config{URLs: []string{"http://me:hunter2@" + hostA}, APIKey: "hunter2", Transport: wire}
		client := must(leasesvc.New(config))
		err := client.Do(w.Context(), "job", leasesvc.Options{}, func(_ context.Context, term *leasesvc.Term) error {
			show(term)
			return nil
		})
		wantErr(w, err, leasesvc.ErrUnreleased)
		grant := must(client.Acquire(w.Context(), "other", leasesvc.Options{}))
		for _, value := range []any{err, config, &config, client, grant, &grant, grant.Secret,
			leasesvc.Options{Secret: grant.Secret}, leasesvc.Renewal{Secret: grant.Secret}, leasesvc.RenewalResult{Grant: grant}} {
			show(value)
		}
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "config", config, "grant", grant, "secret", grant.Secret)
		for _, hidden := range []string{"hunter2", string(grant.Secret), wire.requests("acquire")[0].form.Get("secret")} {
			for line := range strings.Lines(out.String()) {
				if strings.Contains(line, hidden) {
					w.Errorf("a credential shows in %s", line)
				}
			}
		}
	})
}

// tlsServer returns a real server behind TLS, and the settings that trust it.
func tlsServer(t *testing.T, handler http.Handler, http2 bool) (*httptest.Server, *tls.Config) {
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2 = http2
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.StartTLS()
	t.Cleanup(server.Close)
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	return server, &tls.Config{RootCAs: roots}
}

func TestAPrivateCAIsTrustedOnlyWhenGiven(t *testing.T) {
	t.Parallel()
	server, trust := tlsServer(t, leasesvctest.NewHandler(t), true)
	config := leasesvc.Config{URLs: []string{server.URL}, RetryFor: time.Millisecond}
	err := must(leasesvc.New(config)).Do(t.Context(), "job", leasesvc.Options{}, lasting(0))
	wantErr(t, err, leasesvc.ErrUnavailable)
	if !strings.Contains(err.Error(), "certificate") {
		t.Errorf("%q does not name the cause", err)
	}
	config.TLS, config.RetryFor = trust, 0
	client := must(leasesvc.New(config))
	defer client.Close()
	wantErr(t, client.Do(t.Context(), "job", leasesvc.Options{}, lasting(0)))
}

func TestTheTryAfterABlackHoleUsesANewConnection(t *testing.T) {
	for _, version := range []int{1, 2} {
		t.Run(fmt.Sprint("HTTP", version), func(t *testing.T) {
			t.Parallel()
			// The first requests are held until all have come, to fill the pool.
			const pooled = 8
			var arrived atomic.Int32
			full := make(chan struct{})
			handler := leasesvctest.NewHandler(t)
			server, trust := tlsServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.ProtoMajor != version {
					t.Errorf("the client spoke %s", r.Proto)
				}
				if arrived.Add(1) == pooled {
					close(full)
				}
				<-full
				handler.ServeHTTP(w, r)
			}), version == 2)
			proxy := testproxy.New(t, server.Listener.Addr().String())
			client := must(leasesvc.New(leasesvc.Config{URLs: []string{"https://" + proxy.Addr()}, TLS: trust}))
			defer client.Close()
			var callers sync.WaitGroup
			for range pooled {
				callers.Go(func() { must(client.List(t.Context(), leasesvc.ListOptions{})) })
			}
			callers.Wait()

			proxy.BlackHoleExisting()
			// A waiting request keeps an HTTP/2 connection from ever being idle.
			callers.Go(func() {
				if _, err := client.Watch(t.Context(), "job", "", time.Minute); err != nil {
					t.Error(err)
				}
			})
			var faults int
			must(client.Acquire(t.Context(), "job", leasesvc.Options{OnError: func(error) { faults++ }}))
			callers.Wait()
			if faults > 1 {
				t.Errorf("%d tries failed, want only the first", faults)
			}
		})
	}
}

func TestAHolderOutlivesItsConnectionsBeingBlackHoled(t *testing.T) {
	for _, version := range []int{1, 2} {
		t.Run(fmt.Sprint("HTTP", version), func(t *testing.T) {
			t.Parallel()
			server, trust := tlsServer(t, leasesvctest.NewHandler(t), version == 2)
			proxy := testproxy.New(t, server.Listener.Addr().String())
			transport := &http.Transport{TLSClientConfig: trust, ForceAttemptHTTP2: true}
			client := must(leasesvc.New(leasesvc.Config{URLs: []string{"https://" + proxy.Addr()}, Transport: transport}))
			defer client.Close()
			wantErr(t, client.Do(t.Context(), "job", leasesvc.Options{TTL: 9 * time.Second}, func(ctx context.Context, term *leasesvc.Term) error {
				proxy.BlackHoleExisting()
				_, renewed := term.Deadline()
				select {
				case <-renewed:
				case <-ctx.Done():
				}
				return nil
			}))
		})
	}
}
