package deploy

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/leasesvc/leasesvc/test/kit/testproc"
)

const tool = "../../scripts/tool"

// A cluster is Kubernetes' API server on loopback. It has no nodes, so it runs nothing.
type cluster struct {
	t   *testing.T
	dir string
	// connection is the flags by which kubectl reaches this cluster, and no other.
	connection []string
}

func newCluster(t *testing.T) *cluster {
	if _, err := exec.LookPath("micromamba"); err != nil {
		for _, program := range []string{"etcd", "kube-apiserver", "kubectl"} {
			if _, err := exec.LookPath(program); err != nil {
				t.Skipf("this needs %s, or micromamba to install it", program)
			}
		}
	}
	// The first call installs all three, which must not happen twice at once.
	if out, err := exec.Command(tool, "etcd", "--version").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	c := &cluster{t: t, dir: t.TempDir()}
	etcd, peer, api := "http://"+must(testproc.FreeAddr()), "http://"+must(testproc.FreeAddr()), must(testproc.FreeAddr())
	host, port, _ := net.SplitHostPort(api)
	token := rand.Text()
	key := c.write("key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(must(rsa.GenerateKey(rand.Reader, 2048)))})))
	c.start("etcd", "--data-dir="+c.dir+"/etcd", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	c.start("kube-apiserver", "--etcd-servers="+etcd, "--cert-dir="+c.dir, "--bind-address="+host, "--secure-port="+port,
		"--advertise-address="+host, "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--token-auth-file="+c.write("tokens", token+",test,test,system:masters\n"),
		"--service-account-issuer=test", "--service-account-key-file="+key, "--service-account-signing-key-file="+key)
	c.connection = []string{
		"--kubeconfig=" + c.write("kubeconfig", ""), "--cache-dir=" + c.dir + "/cache", "--request-timeout=60s",
		"--server=https://" + api, "--certificate-authority=" + c.dir + "/apiserver.crt", "--token=" + token,
	}
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(500 * time.Millisecond) {
		_, err := c.kubectl("", "get", "--raw=/readyz")
		if err == nil {
			return c
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func (c *cluster) write(name, content string) string {
	path := filepath.Join(c.dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		c.t.Fatal(err)
	}
	return path
}

func (c *cluster) start(args ...string) {
	var log strings.Builder
	cmd := exec.Command(tool, args...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &log, &log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		if _ = cmd.Wait(); c.t.Failed() {
			c.t.Logf("end of the log of %s:\n%s", args[0], log.String()[max(0, log.Len()-1000):])
		}
	})
}

func (c *cluster) kubectl(input string, args ...string) ([]byte, error) {
	var stderr strings.Builder
	cmd := exec.Command(tool, append(append([]string{"kubectl"}, c.connection...), args...)...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("kubectl %s: %w: %s", args[0], err, &stderr)
	}
	return out, nil
}
