package httpapi

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// namedPattern splits a route's pattern around the name of its lease or group.
var namedPattern = regexp.MustCompile(`^([^{]*)\{\w+\}([^{*]*)$`)

// EscapeAgain undoes a gateway's decoding of a path, after which a name's own
// slashes look like any other. The routes tell where the name ends.
func EscapeAgain(method, path string) string {
	if method == http.MethodHead {
		method = http.MethodGet
	}
	escaped, longest := (&url.URL{Path: path}).EscapedPath(), -1
	for _, rt := range routes {
		around := namedPattern.FindStringSubmatch(rt.pattern)
		if around == nil || rt.method != method {
			continue
		}
		name, begins := strings.CutPrefix(path, around[1])
		name, ends := strings.CutSuffix(name, around[2])
		if begins && ends && len(around[2]) > longest {
			escaped, longest = around[1]+url.PathEscape(name)+around[2], len(around[2])
		}
	}
	return escaped
}
