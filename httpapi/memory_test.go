package httpapi

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasesvc/leasesvc/internal/server/quota"
)

// fullSlots makes a name with 40 slots that are as large as they can be, and the first with a long history.
func (s *site) fullSlots() {
	large := strings.Repeat("x", 4<<10)
	for i := range 20 {
		s.do("POST /leases/pool/acquire", fmt.Sprint("slots=40&secret=", secret, i)).is(200)
		s.do("POST /leases/pool:slot-0/release", fmt.Sprint("note=", large[:1<<10], "&secret=", secret, i)).is(200)
	}
	for i := range 40 {
		own := fmt.Sprint("&secret=", secret, "-", i)
		s.do("POST /leases/pool/acquire", "slots=40&ttl=1h&value="+large+own).is(200)
		s.do(fmt.Sprintf("POST /leases/pool:slot-%d/renew", i), "checkpoint="+large+own).is(200)
	}
	s.do("POST /leases/pool:slot-0/output", "output="+large+large+"&secret="+secret+"-0").is(204)
}

// watchedWriter notes the memory that is counted while a reply is being written.
type watchedWriter struct {
	*httptest.ResponseRecorder
	room    *room
	counted int64
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	if w.Body.Len() == 0 {
		w.counted = w.room.bytes.Used() + w.room.vitalBytes.Used()
	}
	return w.ResponseRecorder.Write(p)
}

var (
	largeReads = []string{
		"GET /leases/pool", "GET /leases/pool?wait=1&cursor=0f", "GET /leases/pool:slot-0", "GET /leases?limit=40", "GET /metrics",
		"GET /leases/pool:slot-0/history", "GET /leases/pool:slot-0/output", "GET /leases/pool:slot-0/check?epoch=21",
		"GET /leases/pool:slot-0/check?epoch=1", "GET /ui?q=pool", "GET /ui/leases/pool", "GET /ui/leases/pool:slot-0",
	}
	largeWrites = [][2]string{
		{"POST /leases/pool:slot-0/acquire", ""},
		{"POST /leases/pool:slot-0/renew", "secret=" + secret + "-0"},
		{"POST /batch", batchOf("requests", 30, `{"op":"acquire","name":%q}`, "pool:slot-0")},
		{"POST /renewals", batchOf("renewals", 30, `{"name":%q,"secret":"`+secret+`-0"}`, "pool:slot-0")},
	}
)

func TestEveryLargeReplyIsCountedWhileItIsSent(t *testing.T) {
	onFakeClock(t, func(s *site) {
		s.fullSlots()
		room := &s.handler.(*api).room
		requests := largeWrites
		for _, line := range largeReads {
			requests = append(requests, [2]string{line})
		}
		for _, r := range requests {
			w := &watchedWriter{ResponseRecorder: httptest.NewRecorder(), room: room}
			s.handler.ServeHTTP(w, request(r[0], r[1]))
			if size := int64(w.Body.Len()); size <= smallBytes || w.counted < size {
				t.Errorf("%s: %d bytes were counted for a reply of %d: %.100s", r[0], w.counted, size, w.Body)
			}
		}
		if left := room.bytes.Used() + room.vitalBytes.Used() + room.pending.Used() + room.urgent.Used() + room.waiters.Used(); left != 0 {
			t.Errorf("%d were never given back", left)
		}
	})
}

func TestWithNoRoomAReadIsRefusedAndAWriteIsAnsweredInAHurry(t *testing.T) {
	onFakeClock(t, func(s *site) {
		s.fullSlots()
		room := &s.handler.(*api).room
		all := room.holdsFor(quota.Party{})
		all.bytes.Grow(poolBytes, poolBytes)
		s.do("GET /metrics").is(200)
		all.vitalBytes.Grow(poolBytes/4, poolBytes)
		s.do("GET /metrics").is(503)
		all.vitalBytes.Grow(poolBytes*3/4, poolBytes)
		for _, line := range largeReads {
			s.do(line).is(503, "overloaded")
		}
		s.do("POST /leases/small/acquire").is(200)
		s.do("GET /leases/small").is(200)

		dial := listen(s, 10)
		for _, r := range largeWrites[:3] {
			for delay, whole := range map[time.Duration]bool{hurriedWrite / 2: true, 2 * hurriedWrite: false} {
				w := dial()
				go fmt.Fprintf(w, "%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", r[0], len(r[1]), r[1])
				synctest.Wait()
				time.Sleep(delay)
				reply, err := http.ReadResponse(w.replies, nil)
				if err == nil {
					_, err = io.Copy(io.Discard, reply.Body)
				}
				if (err == nil) != whole || whole && reply.StatusCode == http.StatusServiceUnavailable {
					t.Errorf("%s, read after %v: %+v, %v", r[0], delay, reply, err)
				}
			}
		}
	})
}
