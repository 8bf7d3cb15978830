//go:build linux

package clients

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/leasesvc/leasesvc/test/kit/testproc"
)

// An order is the one call that an actor makes.
type order struct {
	// Call is campaign, observe, once, every, share or deliver, or else empty for holding the lease.
	// For once, the name up to its last slash is the scope. For share, the options have the slots.
	Call     string   `json:"call"`
	Name     string   `json:"name"`
	Options  options  `json:"options"`
	URLs     []string `json:"urls"`
	KeyFile  string   `json:"keyFile,omitzero"`
	RetryFor string   `json:"retryFor"`
	Witness  string   `json:"witness"`
	// Database has the fence and the table effects.
	Database string `json:"database"`
	// Check has the work ask its term before each step. Otherwise it relies on being told to stop.
	Check bool `json:"check"`
	// Observers is how many more waits the client has meanwhile. Each observes the lease, and prints nothing.
	Observers int `json:"observers"`

	env []string
	// extra marks a minor part. Go plays it in every language's scene, since it costs least to start.
	extra bool
}

// options are fields of an acquire. Their names are alike in every language.
type options map[string]any

// An actor is a running program that follows an order.
type actor struct {
	scene  *scene
	holder string
	cmd    *exec.Cmd
	input  io.WriteCloser
	lines  chan string
}

// loading keeps actors that are starting from taking the processor from those that hold a lease.
var loading = make(chan struct{}, 2)

// start runs an actor. The scene supplies what the order leaves out.
func (s *scene) start(holder string, o order) *actor {
	if o.URLs == nil {
		o.URLs = []string{s.servers[0].URL}
	}
	if o.Options == nil {
		o.Options = options{}
	}
	o.Name, o.RetryFor, o.Witness = s.name, cmp.Or(o.RetryFor, "30s"), cmp.Or(o.Witness, s.witness.Path())
	o.Options = maps.Clone(o.Options)
	if o.Options["holder"], o.Database = holder, s.effects; o.Call != "every" {
		o.Options["ttl"] = cmp.Or[any](o.Options["ttl"], ttl.String())
	}

	language := s.language
	if o.extra {
		language = languages[0]
	} else {
		loading <- struct{}{}
		defer func() { <-loading }()
	}
	cmd := command(language.project(), language.actor)
	cmd.Args[slices.Index(cmd.Args, "ORDER")] = string(must(json.Marshal(o)))
	cmd.Env = append(cmd.Env, o.env...)
	log := must(os.Create(s.TempDir() + "/stderr"))
	defer log.Close()
	cmd.Stderr = log
	a := &actor{scene: s, holder: holder, cmd: cmd, input: must(cmd.StdinPipe()), lines: make(chan string, 100)}
	output := bufio.NewScanner(must(cmd.StdoutPipe()))
	check(cmd.Start())
	cleanup := must(testproc.AtExit(`kill -KILL "$1"`, strconv.Itoa(cmd.Process.Pid)))
	go func() {
		defer close(a.lines)
		for output.Scan() {
			a.lines <- output.Text()
		}
		_ = cmd.Wait()
		cleanup.Cancel()
		a.lines <- cmd.ProcessState.String()
	}()
	s.Cleanup(func() {
		a.kill()
		if s.Failed() {
			s.Logf("%s logged:\n%s", holder, must(os.ReadFile(log.Name())))
		}
	})
	return a.says("ready")
}

// says waits for the actor's next line.
func (a *actor) says(want string) *actor {
	a.scene.Helper()
	select {
	case got := <-a.lines:
		if got != want {
			a.scene.Fatalf("%s said %q, want %q", a.holder, got, want)
		}
	case <-time.After(patience):
		a.scene.Fatalf("%s never said %q", a.holder, want)
	}
	return a
}

// leads waits until the work runs under this epoch, with no slot or checkpoint.
func (a *actor) leads(epoch int) *actor {
	a.scene.Helper()
	a.says(fmt.Sprintf("started %d - -", epoch))
	a.scene.witness.Await(a.holder)
	return a
}

// ends waits for the call's outcome. The actor must then exit, since its client has left nothing running.
func (a *actor) ends(outcome string) {
	a.scene.Helper()
	a.says("ended " + outcome)
	a.input.Close()
	a.says("exit status 0")
}

func (a *actor) tell(command string) *actor {
	must(fmt.Fprintln(a.input, command))
	return a
}

func (a *actor) signal(signal syscall.Signal) *actor {
	check(a.cmd.Process.Signal(signal))
	return a
}

func (a *actor) kill() {
	_ = a.cmd.Process.Kill()
	for range a.lines {
	}
}
