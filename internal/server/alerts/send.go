package alerts

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

const (
	// sendTimeout is how long a receiver has to answer.
	sendTimeout = 10 * time.Second
	// maxReply bounds what is read of a reply's headers, and of its body.
	maxReply = 64 << 10
)

// sender posts to receivers. Unlike an http.Client, it follows no redirect.
type sender struct{ transport *http.Transport }

func newSender() sender {
	return sender{&http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: sendTimeout}).DialContext,
		TLSHandshakeTimeout: sendTimeout, IdleConnTimeout: 30 * time.Second,
		MaxResponseHeaderBytes: maxReply, DisableCompression: true,
	}}
}

// SendTest sends the target one message, at once, from this process.
func SendTest(ctx context.Context, t Target) error {
	m := Message{ID: newMessageID(), Body: "This is a test of the leasesvc alert target " + t.Name + "."}
	if t.Format == Webhook {
		name, _ := json.Marshal(t.Name)
		m.Body = webhookBody(event{Type: Test, At: time.Now()}, map[string]json.RawMessage{"target": name})
	}
	s := newSender()
	defer s.transport.CloseIdleConnections()
	return s.send(ctx, t, []Message{m})
}

// send posts one webhook, or any number of chat lines. Its errors are safe to
// show: they hold nothing of the URL, and no text from the receiver.
func (s sender) send(ctx context.Context, t Target, messages []Message) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	request, err := newRequest(ctx, t, messages)
	if err != nil {
		return errors.New("the target's stored URL or secret is damaged")
	}
	reply, err := s.transport.RoundTrip(request)
	if err != nil {
		return errors.New(explain(err))
	}
	defer reply.Body.Close()
	_, _ = io.CopyN(io.Discard, reply.Body, maxReply)
	switch reply.StatusCode / 100 {
	case 2:
		return nil
	case 3:
		return fmt.Errorf("HTTP %d: redirects are not followed", reply.StatusCode)
	}
	return fmt.Errorf("HTTP %d", reply.StatusCode)
}

func newRequest(ctx context.Context, t Target, messages []Message) (*http.Request, error) {
	id, body := messages[0].ID, messages[0].Body
	if t.Format == Slack {
		body = slackBody(chatText(messages))
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, t.URL, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("User-Agent", "leasesvc")
	if user := r.URL.User; user != nil {
		password, _ := user.Password()
		r.SetBasicAuth(user.Username(), password)
	}
	if t.Format == Slack {
		return r, nil
	}
	signer, err := standardwebhooks.NewWebhook(t.Secret)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	signature, err := signer.Sign(id, now, []byte(body))
	r.Header.Set(standardwebhooks.HeaderWebhookID, id)
	r.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	r.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return r, err
}

// explain names the kind of error, since its own text quotes the host or the reply.
func explain(err error) string {
	var (
		lookup      *net.DNSError
		certificate *tls.CertificateVerificationError
		notTLS      tls.RecordHeaderError
		network     net.Error
		system      syscall.Errno
	)
	switch {
	case errors.As(err, &lookup):
		return "the host's name could not be resolved"
	case errors.As(err, &certificate):
		return "the receiver's certificate is not trusted, has expired or is for another host"
	case errors.As(err, &notTLS):
		return "the receiver does not speak HTTPS"
	case errors.As(err, &network) && network.Timeout():
		return "no answer within " + sendTimeout.String()
	case errors.As(err, &system):
		return system.Error()
	}
	return "the connection ended without a valid HTTP reply"
}
