package job

import "sync"

// A tail keeps the end of what is added to it.
type tail struct {
	limit int

	mu   sync.Mutex
	data []byte
}

// add never writes over what bytes has returned.
func (t *tail) add(data []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	data = data[max(len(data)-t.limit, 0):]
	excess := max(len(t.data)+len(data)-t.limit, 0)
	t.data = append(t.data[excess:], data...)
}

// Write lets a tail take a copy of a stream.
func (t *tail) Write(data []byte) (int, error) {
	t.add(data)
	return len(data), nil
}

func (t *tail) bytes() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.data
}
