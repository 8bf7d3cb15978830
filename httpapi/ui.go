package httpapi

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/go-chi/chi/v5"

	"github.com/leasesvc/leasesvc/httpapi/dashboard"
	"github.com/leasesvc/leasesvc/internal/server/keys"
	"github.com/leasesvc/leasesvc/internal/text"
	"github.com/leasesvc/leasesvc/internal/values"
	"github.com/leasesvc/leasesvc/lease/rules"
)

// uiRoutes are for people, so openapi.yaml leaves them out.
var uiRoutes = []route{
	{"GET", "/", "home", "", false, (*api).home},
	{"GET", "/ui", "ui_list", keys.Read, false, (*api).uiList},
	{"GET", "/ui/", "ui_list", keys.Read, false, (*api).uiList},
	{"GET", "/ui/leases", "ui_list", keys.Read, false, (*api).uiList},
	{"GET", "/ui/leases/", "ui_list", keys.Read, false, (*api).uiList},
	{"GET", "/ui/leases/{name}", "ui_lease", keys.Read, false, (*api).uiLease},
	{"GET", "/ui/leases/{group}/*", "ui_lease", keys.Read, false, (*api).uiTypedPath},
	{"GET", "/ui/groups/*", "ui_group", keys.Read, false, (*api).uiGroup},
	{"POST", "/ui/leases/{name}/revoke", "ui_revoke", keys.Admin, true, (*api).uiRevoke},
	{"POST", "/ui/leases/{name}/pause", "ui_pause", keys.Admin, true, (*api).uiPause},
	{"POST", "/ui/leases/{name}/resume", "ui_resume", keys.Admin, true, (*api).uiResume},
	{"POST", "/ui/leases/{name}/retry", "ui_retry", keys.Admin, true, (*api).uiRetry},
	{"POST", "/ui/leases/{name}/trigger", "ui_trigger", keys.Admin, true, (*api).uiTrigger},
	{"GET", "/ui/assets/{file}", "ui_asset", "", false, (*api).uiAsset},
}

func (a *api) home(x *exchange) error { return x.redirect(http.StatusFound, "ui") }

func (a *api) uiList(x *exchange) error {
	in := x.readLink("q", "prefix", "state", "kind", "after")
	q := dashboard.Query{
		Text: get(in, "q", "", parseTyped), Prefix: get(in, "prefix", "", parseTyped), After: get(in, "after", "", parsePrefix),
		State: get(in, "state", "", oneOf(dashboard.States)), Kind: get(in, "kind", "", oneOf(dashboard.Kinds)),
	}
	if err := x.beginPage(in); err != nil {
		return err
	}
	if q == (dashboard.Query{Prefix: q.Prefix}) {
		return x.visit().Overview(a.Service, q.Prefix)
	}
	return x.visit().Search(a.Service, q)
}

// uiGroup takes a name whose slashes are escaped or not.
func (a *api) uiGroup(x *exchange) error {
	in := x.readLink("page")
	group := strings.TrimSuffix(strings.TrimPrefix(x.r.URL.Path, "/ui/groups/"), "/")
	if err := text.Name(group); err != nil {
		return invalid("group", err.Error())
	}
	// A key for some of the group's jobs sees those.
	if row := rules.GroupRow(group); len(x.key.Within(row)) == 0 {
		return x.mayUse(row)
	}
	page := get(in, "page", 1, values.IntegerIn(1, 1000))
	if err := x.beginPage(in); err != nil {
		return err
	}
	return x.visit().Group(a.Service, group, page)
}

func (a *api) uiLease(x *exchange) error {
	in := x.readLink("output")
	epoch := get(in, "output", 0, values.Epoch)
	if err := x.beginPage(in); err != nil {
		return err
	}
	return x.visit().Lease(a.Service, x.name, epoch)
}

// beginPage refuses a bad link, and finds room to put a page together.
func (x *exchange) beginPage(in *input) error {
	if err := in.check(); err != nil {
		return err
	}
	return x.reserve(overviewBytes)
}

// uiTypedPath serves a name whose slashes are not escaped. It does not redirect,
// since a proxy that decodes paths would then send the browser round in a loop.
func (a *api) uiTypedPath(x *exchange) error {
	typed := strings.TrimPrefix(x.r.URL.Path, "/ui/leases/")
	names := []string{typed}
	// The address bar may hold a final slash, or what a form left there.
	if i := strings.LastIndex(typed, "/"); i > 0 && slices.Contains([]string{"", "revoke", "pause", "resume", "retry", "trigger"}, typed[i+1:]) {
		names = append(names, typed[:i])
	}
	for _, name := range names {
		if text.Name(name) != nil || !x.key.Covers(name) {
			continue
		}
		x.name = strings.Clone(name)
		err := a.uiLease(x)
		if refusal := rules.RefusalOf(err); refusal == nil || refusal.Code != rules.NotFound {
			return err
		}
	}
	return notFound("No lease that you may see has this name.")
}

func (a *api) uiAsset(x *exchange) error {
	if !dashboard.Asset(x.w, chi.URLParam(x.r, "file")) {
		return notFound("The dashboard has no such file.")
	}
	return nil
}

// readLink ignores unknown fields, which mail and chat programs add to links.
func (x *exchange) readLink(known ...string) *input {
	in, query := &input{known: known}, x.r.URL.Query()
	for _, name := range known {
		if value := query.Get(name); value != "" {
			in.add(name, value)
		}
	}
	return in
}

// parseTyped forgives the odd spaces and unseen marks that come with pasted text. No name has those.
func parseTyped(s string) (string, error) {
	s = strings.TrimSpace(strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case unicode.Is(unicode.Cf, r):
			return -1
		}
		return r
	}, s))
	if s == "" {
		return "", nil
	}
	return parsePrefix(s)
}

func oneOf(choices []string) func(string) (string, error) {
	return func(s string) (string, error) {
		if s = strings.ToLower(s); !slices.Contains(choices, s) {
			return "", errors.New("must be one of " + strings.Join(choices, ", "))
		}
		return s, nil
	}
}

func (x *exchange) redirect(status int, path string) error {
	x.w.Header().Set("Location", x.root()+path)
	x.w.WriteHeader(status)
	return nil
}

// root is relative, so that a proxy may serve the server under any path.
func (x *exchange) root() string {
	return "./" + strings.Repeat("../", max(strings.Count(escapedPath(x.r), "/")-1, 0))
}

func (x *exchange) visit() dashboard.Visit {
	v := dashboard.Visit{W: x.w, R: x.r, Root: x.root(), Reserve: x.reserveReply}
	if x.key != nil {
		v.Key, v.Prefixes = x.key.Name, x.key.Within
		v.MayCampaign, v.MayAdminister = x.key.Can(keys.Campaign), x.key.Can(keys.Admin)
	}
	return v
}

// replyProblemPage shows a problem to a person on the dashboard, and reports
// whether the caller is one.
func (x *exchange) replyProblemPage(p *problem) bool {
	path := x.r.URL.Path
	if path != "/ui" && !strings.HasPrefix(path, "/ui/") || !strings.Contains(x.r.Header.Get("Accept"), "text/html") {
		return false
	}
	if sent, ok := x.r.Context().Value(sentFormKey{}).(dashboard.Form); ok {
		return x.visit().FormProblem(p.Status, p.Detail, p.refusal, sent) == nil
	}
	if p.refusal != nil && p.refusal.Code == rules.NotFound && !x.key.Can(keys.Campaign) {
		return x.visit().Problem(p.Status, "No lease has this name. It will appear here once something uses it.", "") == nil
	}
	return x.visit().Problem(p.Status, p.Detail, "") == nil
}

func leasePage(name string) string { return "ui/leases/" + url.PathEscape(name) }
