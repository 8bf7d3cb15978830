// Package fault has what the service's parts share about failing: the errors
// that are no fact about a lease, the limit on waiting, and the log.
package fault

import (
	"errors"
	"fmt"
	"time"
)

// Package lease documents these.
var (
	ErrUnavailable = errors.New("the database did not answer")
	ErrRejected    = fmt.Errorf("%w as it should", ErrUnavailable)
	ErrRolledBack  = fmt.Errorf("%w, and rolled back", ErrRejected)
	ErrOverloaded  = errors.New("this server has too much to do")
	ErrStopping    = errors.New("this server is shutting down")
	ErrUnplaced    = errors.New("the request has lost its place in the queue")
)

// AnswerLimit bounds a request's time beyond its wait, and each store call.
const AnswerLimit = 25 * time.Second

// Is reports whether err is one of this package's.
func Is(err error) bool {
	return errors.Is(err, ErrUnavailable) || errors.Is(err, ErrOverloaded) || errors.Is(err, ErrStopping) || errors.Is(err, ErrUnplaced)
}
