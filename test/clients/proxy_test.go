//go:build linux

package clients

import (
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
)

// The other clients leave proxies to their runtimes.
func TestPythonGoesThroughTheProxyOfItsEnvironment(t *testing.T) {
	through := func(s *scene, variable, target string, env ...string) {
		proxy, uses := s.forwardProxy(must(url.Parse(target)).Host)
		env = append(env, variable+"="+proxy, "no_proxy=other.test")
		s.start("a", order{URLs: []string{target}, env: env}).leads(1).tell("return").ends("ok")
		if uses.Load() == 0 {
			s.Error("the proxy was not used")
		}
	}
	playAll(t, []language{python}, map[string]func(*scene){
		"http": func(s *scene) { through(s, "http_proxy", s.servers[0].URL) },
		"https": func(s *scene) {
			urls, file := s.gateway()
			through(s, "HTTPS_PROXY", urls[0], "SSL_CERT_FILE="+file)
		},
	})
}

// forwardProxy asks for a password, and leads to one address only. It returns its URL, and counts its uses.
func (s *scene) forwardProxy(address string) (string, *atomic.Int64) {
	var uses atomic.Int64
	plain := &httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}, Transport: &http.Transport{}, ErrorLog: silentLog}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Host != address || r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("ann:p@ss")) {
			s.Errorf("the proxy was sent %s %s with %v", r.Method, r.RequestURI, r.Header)
			return
		}
		if uses.Add(1); r.Method != http.MethodConnect {
			plain.ServeHTTP(w, r)
			return
		}
		target := must(net.Dial("tcp", address))
		defer target.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		check(err)
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, target) }()
		_, _ = io.Copy(target, client)
	}))
	s.Cleanup(server.Close)
	return strings.Replace(server.URL, "//", "//ann:p%40ss@", 1), &uses
}
