// Package dashboard draws the pages under /ui. It serves package httpapi, which
// routes the requests and checks access, and is not for other programs.
package dashboard

import (
	"bytes"
	"embed"
	"html/template"
	"net/http"
	"net/url"
	"path"
	"sync"
)

//go:embed templates assets
var files embed.FS

// policy allows the dashboard's own two files, and nothing inline.
const policy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// templates are parsed on first use: most processes never draw a page.
var templates = sync.OnceValue(func() *template.Template {
	funcs := template.FuncMap{"segment": url.PathEscape, "span": span, "lasted": lasted, "relative": relative, "count": countOf}
	return template.Must(template.New("").Funcs(funcs).ParseFS(files, "templates/*.html"))
})

// Visit is one request for a page. After an error, nothing has been written.
type Visit struct {
	W http.ResponseWriter
	R *http.Request
	// Root leads from the page to the server's root. Links are relative, so
	// that they hold behind a proxy that adds to the path.
	Root string
	// Reserve finds room for a page of that size, before it is sent.
	Reserve func(bytes int) error
	// Key is the name of the visitor's key, if one is needed.
	Key string
	// Prefixes narrows a prefix to those that the visitor may see.
	Prefixes func(prefix string) []string
	// MayAdminister is for a visitor who may revoke a term, pause a lease and run a job.
	MayAdminister bool
	// MayCampaign is for a visitor who may acquire leases and read their output.
	MayCampaign bool
}

// frame is what every page has.
type frame struct {
	Visit
	Title string
	// Live pages refresh themselves.
	Live bool
}

func render[Page any](v Visit, status int, name string, page Page) error {
	var html bytes.Buffer
	if err := templates().ExecuteTemplate(&html, name, page); err != nil {
		return err
	}
	if err := v.Reserve(html.Cap()); err != nil {
		return err
	}
	send(v.W, status, "text/html; charset=utf-8", html.Bytes())
	return nil
}

var assetTypes = map[string]string{
	".css": "text/css; charset=utf-8",
	".js":  "text/javascript; charset=utf-8",
	".svg": "image/svg+xml",
}

// assets are read once, so that a slow reader keeps no copy of its own.
var assets = sync.OnceValue(func() map[string][]byte {
	byName := map[string][]byte{}
	entries, _ := files.ReadDir("assets")
	for _, entry := range entries {
		byName[entry.Name()], _ = files.ReadFile("assets/" + entry.Name())
	}
	return byName
})

// Asset sends one of the dashboard's files, and reports whether it exists.
func Asset(w http.ResponseWriter, name string) bool {
	content, exists := assets()[name]
	if exists {
		send(w, http.StatusOK, assetTypes[path.Ext(name)], content)
	}
	return exists
}

func send(w http.ResponseWriter, status int, contentType string, content []byte) {
	h := w.Header()
	h.Set("Content-Type", contentType)
	h.Set("Content-Security-Policy", policy)
	h.Set("X-Frame-Options", "DENY")
	h.Set("X-Content-Type-Options", "nosniff")
	// With no-referrer, a form's Origin would be null and the form refused.
	h.Set("Referrer-Policy", "same-origin")
	w.WriteHeader(status)
	_, _ = w.Write(content)
}
