package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/values"
)

const (
	apiKeyVariable  = "LEASESVC_API_KEY"
	defaultURL      = "http://127.0.0.1:8080"
	defaultRetryFor = 10 * time.Second
)

// A connection holds the flags that say how to reach the service.
type connection struct {
	urls, keyFile, caFile string
	retryFor              time.Duration
}

func (c *connection) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&c.urls, "url", defaultURL, "the server's `URL`; several, comma-separated, for failover")
	cmd.Flags().StringVar(&c.keyFile, "api-key-file", "", "read the API key from `FILE`, not from $"+apiKeyVariable)
	cmd.Flags().StringVar(&c.caFile, "ca-file", "", "trust only the certificate authorities in this PEM `FILE`")
	c.retryFor = defaultRetryFor
	durationFlag(cmd, &c.retryFor, "retry-for", "go on trying for this long while no server answers")
	bindEnv(cmd, "url", "api-key-file", "ca-file", "retry-for")
}

func (c *connection) eachURL() []string { return strings.Fields(strings.ReplaceAll(c.urls, ",", " ")) }

func (c *connection) open() (*leasesvc.Client, error) {
	config := leasesvc.Config{
		URLs: c.eachURL(),
		// Zero would mean the default. The least time tries each server once.
		RetryFor: max(c.retryFor, time.Nanosecond),
	}
	if file, err := os.Stat(c.keyFile); err == nil && file.Mode().IsRegular() {
		config.APIKeyFunc = c.key // a pipe could not be read a second time
	} else if config.APIKey, err = c.key(); err != nil {
		return nil, err
	}
	if c.caFile != "" {
		pem, err := readTextFile("--ca-file", c.caFile)
		if err != nil {
			return nil, err
		}
		config.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		if !config.TLS.RootCAs.AppendCertsFromPEM([]byte(pem)) {
			return nil, usageError(fmt.Errorf("--ca-file: %s holds no PEM certificate", c.caFile))
		}
	}
	return leasesvc.New(config)
}

func (c *connection) key() (key string, err error) {
	key = os.Getenv(apiKeyVariable)
	if c.keyFile != "" {
		if key, err = readTextFile("--api-key-file", c.keyFile); err != nil {
			return "", err
		}
	}
	if key = values.Key(key); len(strings.Fields(key)) > 1 {
		return "", usageError(fmt.Errorf("%s must hold the key alone, but has several words or lines", c.keySource()))
	}
	return key, nil
}

// keySource says where the key comes from. It is empty if there is no key.
func (c *connection) keySource() string {
	switch {
	case c.keyFile != "":
		return "the file " + c.keyFile
	case values.Key(os.Getenv(apiKeyVariable)) != "":
		return apiKeyVariable
	case strings.Contains(c.urls, "@"):
		return "the URL"
	}
	return ""
}

// explain also tells a wrong key from a missing one.
func (c *connection) explain(err error) error {
	if problem, ok := errors.AsType[*leasesvc.Error](err); !ok || problem.Status != http.StatusUnauthorized {
		return explain(err)
	}
	if source := c.keySource(); source != "" {
		return fmt.Errorf("the server refused the API key in %s: it is unknown or has been revoked", source)
	}
	return fmt.Errorf("the server wants an API key, and none was given: set %s or --api-key-file", apiKeyVariable)
}

// readTextFile reads a small file that must not be empty, however an editor saved it.
func readTextFile(flag, path string) (string, error) {
	const limit = 1 << 20
	file, err := os.Open(path)
	if err != nil {
		return "", usageError(fmt.Errorf("%s: %w", flag, err))
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), limit+1))
	text := strings.TrimSpace(string(data))
	switch {
	case err != nil:
		return "", usageError(fmt.Errorf("%s: %w", flag, err))
	case len(data) > limit:
		return "", usageError(fmt.Errorf("%s: %s is larger than 1 MiB", flag, path))
	case text == "":
		return "", usageError(fmt.Errorf("%s: %s is empty", flag, path))
	}
	return text, nil
}
