// Package stored is what the client and the fence share: the value of work that is done
// once, as text and back, and word to a term that its work has committed.
package stored

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
)

// Encode also returns the value as Decode will.
func Encode[T any](value T) (text string, readBack T, err error) {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err = encoder.Encode(value); err == nil {
		text = strings.TrimSuffix(encoded.String(), "\n")
		err = json.Unmarshal([]byte(text), &readBack)
	}
	if err != nil {
		return "", value, fmt.Errorf("its value, of type %T, cannot be stored as JSON: %w", value, err)
	}
	return text, readBack, nil
}

// FailingStatus returns the status of an HTTP response that reports a server's error, and otherwise 0.
// It knows a response by its field StatusCode, as net/http's and Lambda's have one.
func FailingStatus(value any) int64 {
	if v := reflect.Indirect(reflect.ValueOf(value)); v.Kind() == reflect.Struct {
		if field, found := v.Type().FieldByName("StatusCode"); found {
			if status, err := v.FieldByIndexErr(field.Index); err == nil && status.CanInt() && status.Int()/100 == 5 {
				return status.Int()
			}
		}
	}
	return 0
}

// Decode takes an empty text, which other clients store for no value, as the zero value.
func Decode[T any](text string) (value T, err error) {
	if text == "" {
		return value, nil
	}
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return value, fmt.Errorf("the work is done, but its result is no %T: %w", value, err)
	}
	return value, nil
}
