// Package stored turns the value of work that is done once into text, and back.
package stored

import (
	"encoding/json"
	"fmt"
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
