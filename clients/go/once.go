package leasesvc

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/leasesvc/leasesvc/clients/go/internal/stored"
)

// maxResult is the server's limit.
const maxResult = 16 << 10

// Once calls work for the lease SCOPE/ID until that succeeds, and gives its value to every later
// caller, for as long as [Options.Retain] says. The value is stored as JSON, of up to 16 KiB, and
// the first caller too gets it as it was read back.
//
// Work that returns a nil error has succeeded, even if its context ended or its lease was lost
// meanwhile. Work that returns an error has failed, and the next caller runs it again. So has work
// whose value has a StatusCode from 500 to 599, which is returned as it is.
//
// A caller that finds the work running gets [ErrHeld], or with [Options.Wait], its value. A value
// that cannot be stored leaves the name done: this caller gets an error, and later ones [ErrDone].
// If the process dies after the work and before the release, the work is repeated, unless it was
// done with fence.Finish.
func Once[T any](ctx context.Context, c *Client, scope, id string, options Options, work func(context.Context, *Term) (T, error)) (value T, err error) {
	name := scope + "/" + id
	for field, text := range map[string]string{"scope": scope, "id": id} {
		if strings.TrimSpace(text) == "" {
			return value, subject{name, options.Holder}.label(invalid(field, "is empty, so all such calls would count as one"))
		}
	}
	options.Once = true
	term, err := c.begin(ctx, name, options)
	if result := problemOf(err).Result; result != nil && errors.Is(err, ErrDone) {
		value, err = stored.Decode[T](*result)
		return value, subject{name, options.Holder}.label(err)
	} else if err != nil {
		return value, err
	}
	// Whatever becomes of the lease is no error of this call, so it must not go unheard.
	term.onError = options.orLog(ctx, name)
	var unstorable error
	_, err = term.run(ctx, func(ctx context.Context, term *Term) (err error) {
		if value, err = work(ctx, term); err != nil {
			return err
		}
		value, unstorable = settle(term, value)
		return nil
	})
	if unstorable != nil {
		return value, term.subject().label(fmt.Errorf("the work is done, but %w", unstorable))
	}
	return value, err
}

// settle adds the value to what the work has chosen to record, and returns it as later callers will get it.
func settle[T any](term *Term, value T) (T, error) {
	if status := stored.FailingStatus(value); status != 0 {
		term.amendResult(func(r *Result) {
			r.ExitCode, r.Note = cmp.Or(r.ExitCode, 1), cmp.Or(r.Note, fmt.Sprint("the work returned the status ", status))
		})
		return value, nil
	}
	text, readBack, err := stored.Encode(value)
	if err == nil && len(text) > maxResult {
		err = fmt.Errorf("its value has %d bytes of JSON, and at most %d can be stored", len(text), maxResult)
	}
	if err != nil {
		term.amendResult(func(r *Result) {
			r.Succeeded, r.Value, r.Note = true, nil, cmp.Or(r.Note, "its value could not be stored")
		})
		return value, err
	}
	term.SetResult(Result{Value: &text})
	return readBack, nil
}

// digestOf is the same in every client.
func digestOf(fingerprint string) string {
	if fingerprint == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(fingerprint))
	return hex.EncodeToString(sum[:])
}
