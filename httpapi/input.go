package httpapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/leasesvc/leasesvc/internal/values"
)

const maxBody = 64 << 10

// field is a name and a value, wherever and however they were given.
type field struct{ name, value string }

// input is a request's fields. Its getters keep the first complaint in err.
type input struct {
	known  []string
	fields []field
	err    *problem
}

// read gathers the fields of the query string and the body.
func (a *api) read(x *exchange, known []string) *input {
	in := &input{known: known}
	body, err := x.body(maxBody)
	if err != nil {
		in.fail(a.problemFor(err))
		return in
	}
	in.parse(x.r.URL.RawQuery, body)
	return in
}

// body returns the request's body as UTF-8.
func (x *exchange) body(limit int64) ([]byte, error) {
	r := x.r
	if coding := r.Header.Get("Content-Encoding"); coding != "" && !strings.EqualFold(coding, "identity") ||
		strings.HasPrefix(strings.ToLower(r.Header.Get("Content-Type")), "multipart/") {
		return nil, &problem{Status: http.StatusUnsupportedMediaType, Code: "unsupported_type",
			Detail: "Send JSON or a plain form, uncompressed: with curl, use -d and not -F."}
	}
	size := r.ContentLength
	if size == 0 {
		return nil, nil
	}
	if size > limit {
		return nil, tooLarge(limit)
	}
	// Memory is taken as the bytes arrive, so a stalled sender holds little.
	body := make([]byte, 0, 256)
	for src := http.MaxBytesReader(x.w, r.Body, limit); ; {
		n, err := src.Read(body[len(body):cap(body)])
		if body = body[:len(body)+n]; errors.Is(err, io.EOF) {
			break
		} else if _, over := errors.AsType[*http.MaxBytesError](err); over {
			return nil, tooLarge(limit)
		} else if err != nil {
			return nil, malformed("The body did not arrive whole.")
		}
		if len(body) == cap(body) {
			// Decoding and answering take a few times the body's own size.
			if err := x.reserve(4 * int64(len(body))); err != nil {
				return nil, err
			}
			body = slices.Grow(body, len(body))
		}
	}
	body, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), body)
	if err != nil {
		return nil, malformed("The body is not valid text.")
	}
	if first, _ := utf8.DecodeRune(bytes.TrimSpace(body)); strings.ContainsRune(`"'“‘`, first) {
		return nil, malformed("The body is inside quotes. Send the JSON or the form alone: it may have been encoded twice, and Windows' cmd does not remove single quotes.")
	}
	return body, nil
}

func tooLarge(limit int64) *problem {
	return &problem{Status: http.StatusRequestEntityTooLarge, Code: "too_large", Detail: fmt.Sprintf("The body must be at most %d KiB.", limit>>10)}
}

// parse goes by the body's first character, because curl -d labels JSON a form.
func (in *input) parse(query string, body []byte) {
	in.form(query)
	body = bytes.TrimLeft(body, " \t\r\n")
	if !bytes.HasPrefix(body, []byte("{")) {
		if firstName, _, _ := bytes.Cut(body, []byte("=")); bytes.Contains(firstName, []byte("{")) {
			in.fail(malformed("A JSON body must be one object, with nothing before its opening brace, such as a comment or a bracket."))
		}
		in.form(string(bytes.TrimRight(body, "\r\n")))
		return
	}
	j, p := validJSON(body)
	if p != nil {
		in.fail(p)
		return
	}
	in.object(j)
}

func (in *input) form(encoded string) {
	if encoded == "" {
		return
	}
	pairs, err := url.ParseQuery(encoded)
	if err != nil {
		in.fail(malformed("The query or form is not URL-encoded. Write % as %25 and ; as %3B, or use curl's --data-urlencode."))
		return
	}
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		for _, value := range pairs[name] {
			in.add(name, value)
		}
	}
}

// object reads the next value, which must be an object, as fields.
func (in *input) object(j *jsonText) {
	if !j.enter('{') {
		j.next()
		in.fail(malformed("Each entry must be a JSON object."))
		return
	}
	for j.more() {
		name, kind, value := j.next(), j.peek(), j.next()
		switch kind {
		case 'n':
			in.recognise(name, value)
		case '{', '[':
			if name, ok := in.recognise(name, "{}"); ok {
				in.fail(invalid(name, "must be text, a number or a boolean; to publish JSON, send it as a string"))
			}
		default:
			in.add(name, value)
		}
	}
}

func (in *input) add(name, value string) {
	name, ok := in.recognise(name, value)
	if !ok {
		return
	}
	if value == "" && !slices.Contains([]string{"value", "note", "output", "checkpoint", "result", "holding"}, name) {
		in.fail(invalid(name, "is empty: give it a value, or leave it out"))
	}
	// A waiting request must not keep the whole body alive.
	in.fields = append(in.fields, field{name, strings.Clone(value)})
}

// recognise returns the field's proper name.
func (in *input) recognise(given, value string) (string, bool) {
	name := strings.ToLower(strings.TrimSpace(given))
	if slices.Contains(in.known, name) {
		return name, true
	}
	hint := "This route takes no fields."
	if len(in.known) > 0 {
		hint = "This route takes: " + strings.Join(in.known, ", ") + "."
	}
	for _, k := range in.known {
		if strings.HasPrefix(strings.ReplaceAll(name, "-", "_"), k) {
			hint = "Did you mean " + k + "? " + hint
		}
	}
	p := malformed("A field is unknown. " + hint)
	// A bare word this long may be a secret that was sent without its name.
	if len(given) < values.MinSecret || value != "" && len(given) <= 64 {
		p.Field, p.Detail = given, "The field "+strconv.Quote(given)+" is unknown. "+hint
	}
	in.fail(p)
	return "", false
}

func (in *input) fail(p *problem) {
	if in.err == nil {
		in.err = p
	}
}

// check returns the first complaint, if there is one.
func (in *input) check() error {
	if in.err != nil {
		return in.err
	}
	return nil
}

func (in *input) has(name string) bool {
	return slices.ContainsFunc(in.fields, func(f field) bool { return f.name == name })
}

func (in *input) require(name string) {
	if !in.has(name) {
		in.fail(invalid(name, "is required"))
	}
}

// meaningless complains of a field that is given without the one that it needs.
func (in *input) meaningless(when bool, name, needs string) {
	if when {
		in.fail(invalid(name, "means nothing without "+needs))
	}
}

// get parses a field, or returns the default if it is absent.
func get[T comparable](in *input, name string, absent T, parse func(string) (T, error)) T {
	result, seen := absent, false
	for _, f := range in.fields {
		if f.name != name {
			continue
		}
		v, err := parse(f.value)
		if err != nil {
			in.fail(invalid(name, err.Error()))
		} else if seen && v != result {
			in.fail(invalid(name, "is given twice, with different values"))
		}
		result, seen = v, true
	}
	return result
}
