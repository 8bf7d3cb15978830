package job

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/text"
)

const (
	// maxStreams counts standard output and standard error.
	maxStreams = 2
	// maskedAs stands for a secret of any length.
	maskedAs = "***"
	// longestEscape keeps a sequence that never ends from taking the last words with it.
	longestEscape = 1 << 10
)

// A transcript is the end of a command's output, as it is to be kept.
//
// Secrets are looked for in each stream by itself, and from well before the kept
// part. So neither the other stream nor the start of that part can split one.
type transcript struct {
	mu      sync.Mutex
	secrets *secrets
	streams [maxStreams]tail
	// order has the number of a stream for each byte that is kept.
	order   tail
	written int64
}

func newTranscript(known *secrets) *transcript {
	t := &transcript{secrets: known, order: tail{limit: leasesvc.MaxOutput}}
	for stream := range maxStreams {
		t.streams[stream].limit = leasesvc.MaxOutput + known.longest()
	}
	return t
}

// add takes chunks that were read together. Their order tells only which began
// first, so a short one goes after a bulk that would leave no room for it: it may
// hold the command's last words.
func (t *transcript) add(chunks []chunk) {
	if len(chunks) == 2 {
		if first, second := len(chunks[0].data), len(chunks[1].data); first < second && first+second > leasesvc.MaxOutput {
			chunks = []chunk{chunks[1], chunks[0]}
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range chunks {
		t.learnFrom(c)
		t.streams[c.stream].add(c.data)
		t.order.add(bytes.Repeat([]byte{byte(c.stream)}, min(len(c.data), leasesvc.MaxOutput)))
		t.written += int64(len(c.data))
	}
}

// learnFrom reads every line, since a value may be used long after it was shown being set.
func (t *transcript) learnFrom(c chunk) {
	first, last := bytes.IndexByte(c.data, '\n')+1, bytes.LastIndexByte(c.data, '\n')+1
	if first == 0 {
		return
	}
	earlier := t.streams[c.stream].bytes()
	unfinished := earlier[bytes.LastIndexByte(earlier, '\n')+1:]
	t.secrets.learnFrom(slices.Concat(unfinished, c.data[:first]))
	t.secrets.learnFrom(c.data[first:last])
}

// size changes whenever the text may have.
func (t *transcript) size() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.written
}

// final is the masked text of a command that has ended.
func (t *transcript) final() (text string, truncated bool) {
	return t.render(func(data []byte) int { return len(data) })
}

// interim leaves out an end that may turn out to be the first half of a secret.
func (t *transcript) interim() (text string, truncated bool) { return t.render(t.secrets.settled) }

// render shows as much of each stream as the function says.
func (t *transcript) render(shown func(stream []byte) int) (text string, truncated bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var (
		order            = t.order.bytes()
		data             [maxStreams][]byte
		hidden           [maxStreams][]bool
		next, begin, end [maxStreams]int
		inSecret         [maxStreams]bool
		b                strings.Builder
	)
	for stream := range maxStreams {
		data[stream] = t.streams[stream].bytes()
		hidden[stream], end[stream] = t.secrets.find(data[stream]), shown(data[stream])
		next[stream] = len(data[stream]) - bytes.Count(order, []byte{byte(stream)})
		begin[stream] = pastEscape(data[stream], next[stream])
	}
	for _, stream := range order {
		at := next[stream]
		next[stream]++
		switch {
		case at < begin[stream] || at >= end[stream]:
			continue
		case !hidden[stream][at]:
			b.WriteByte(data[stream][at])
		case !inSecret[stream]:
			b.WriteString(maskedAs)
		}
		inSecret[stream] = hidden[stream][at]
	}
	if text, truncated = b.String(), t.written > leasesvc.MaxOutput; truncated {
		text = fromWholeCharacter(text)
	}
	return text, truncated
}

// pastEscape moves a cut out of any escape sequence, whose rest would read as text.
func pastEscape(data []byte, cut int) int {
	at := bytes.LastIndexByte(data[:cut], '\x1b')
	if at < 0 {
		return cut
	}
	return max(cut, at+len(text.Escapes.Find(data[at:min(cut+longestEscape, len(data))])))
}

func fromWholeCharacter(text string) string {
	for cut := 1; cut < utf8.UTFMax && text != "" && !utf8.RuneStart(text[0]); cut++ {
		text = text[1:]
	}
	return text
}
