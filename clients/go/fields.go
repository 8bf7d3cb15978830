package leasesvc

import (
	"encoding/json"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// fields are a request's inputs. The setters leave out zero values, so that
// the server's defaults apply.
type fields []field

type field struct{ key, value string }

func (f fields) text(key, value string) fields {
	if value == "" {
		return f
	}
	return append(f, field{key, value})
}

// replacement sends even an empty text, which clears what is stored.
func (f fields) replacement(key string, value *string) fields {
	if value == nil {
		return f
	}
	return append(f, field{key, *value})
}

func (f fields) number(key string, value int64) fields {
	if value == 0 {
		return f
	}
	return f.text(key, strconv.FormatInt(value, 10))
}

func (f fields) duration(key string, value time.Duration) fields {
	if value == 0 {
		return f
	}
	return f.text(key, value.String())
}

func (f fields) flag(key string, value bool) fields {
	if !value {
		return f
	}
	return f.text(key, "true")
}

// form encodes the fields for a query or a body.
func (f fields) form() string {
	values := make(url.Values, len(f))
	for _, field := range f {
		values.Set(field.key, field.value)
	}
	return values.Encode()
}

// maxEntryText keeps one entry from taking a batch over the server's limit.
const maxEntryText = 16 << 10

// entry encodes an operation for /batch. It is nil for input that JSON would alter,
// or that might cost the whole batch its answer. Such a call goes alone.
func (f fields) entry(op, name string) []byte {
	entry := append(make([]byte, 0, 160), `{"op":"`...)
	entry, size := appendMember(append(append(entry, op...), '"'), field{"name", name}), 0
	for _, field := range f {
		if size += len(field.value); size > maxEntryText || !utf8.ValidString(field.value) {
			return nil
		}
		entry = appendMember(entry, field)
	}
	return append(entry, '}')
}

// appendMember spares plain text the cost of reflection, since entries are very many.
func appendMember(object []byte, f field) []byte {
	object = append(append(append(object, `,"`...), f.key...), `":`...)
	if strings.ContainsFunc(f.value, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' }) {
		quoted, _ := json.Marshal(f.value) // a string cannot fail
		return append(object, quoted...)
	}
	return append(append(append(object, '"'), f.value...), '"')
}
