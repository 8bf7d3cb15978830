package testdb

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Certificates are the PEM files of a new authority. The server's is for
// 127.0.0.1 alone, and the client's is for the role of a cluster's URL.
type Certificates struct {
	Authority, Server, ServerKey, Client, ClientKey string
}

// NewCertificates makes files that last as long as the test.
func NewCertificates(t testing.TB) Certificates {
	t.Helper()
	dir := t.TempDir()
	save := func(name, kind string, der []byte, err error) string {
		must(t, err)
		path := filepath.Join(dir, name)
		must(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	authority := &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	var authorityKey *ecdsa.PrivateKey
	issue := func(name string, template *x509.Certificate) (certificateFile, keyFile string) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		must(t, err)
		if template == authority {
			authorityKey = key
		}
		template.Subject, template.NotAfter = pkix.Name{CommonName: name}, time.Now().Add(time.Hour)
		der, err := x509.CreateCertificate(rand.Reader, template, authority, key.Public(), authorityKey)
		certificateFile = save(name+".crt", "CERTIFICATE", der, err)
		der, err = x509.MarshalPKCS8PrivateKey(key)
		return certificateFile, save(name+".key", "PRIVATE KEY", der, err)
	}
	var c Certificates
	c.Authority, _ = issue("authority", authority)
	c.Server, c.ServerKey = issue("server", &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}})
	c.Client, c.ClientKey = issue(clusterDatabase, &x509.Certificate{})
	return c
}

// RequireCertificates restarts the server so that it takes only TLS, and only from clients with a certificate.
func (c *Cluster) RequireCertificates() Certificates {
	c.t.Helper()
	files := NewCertificates(c.t)
	c.Stop()
	put := func(name string, text []byte) {
		path := filepath.Join(c.node.data(), name)
		must(c.t, c.node.runPath("install", "-m", "600", os.DevNull, path)) // as the server's user
		must(c.t, os.WriteFile(path, text, 0))
	}
	for name, path := range map[string]string{"server.crt": files.Server, "server.key": files.ServerKey, "root.crt": files.Authority} {
		text, err := os.ReadFile(path)
		must(c.t, err)
		put(name, text)
	}
	put("pg_hba.conf", []byte("hostssl all all all cert\n"))
	c.Configure("ssl = on", "ssl_ca_file = 'root.crt'")
	c.Start()
	return files
}
