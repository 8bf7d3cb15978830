package main

import (
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"

	"github.com/leasesvc/leasesvc/test/kit/testproc"
)

// A process is a child whose output goes to a file. If it ends by itself, the run fails.
type process struct {
	pid     int
	logFile string
	stop    func()
}

func (r *rig) start(name, program string, args ...string) *process {
	p := &process{logFile: r.path(name + ".log")}
	if r.logs != "" {
		must(os.MkdirAll(r.logs, 0o755))
		p.logFile = filepath.Join(r.logs, filepath.Base(p.logFile))
	}
	file, err := os.Create(p.logFile)
	must(err)
	defer file.Close()

	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = file, file
	must(cmd.Start())
	p.pid = cmd.Process.Pid
	killer, err := testproc.AtExit(`kill -KILL "$1"`, strconv.Itoa(p.pid))
	must(err)
	log.Printf("%s: pid %d, log in %s", name, p.pid, p.logFile)

	var stopped atomic.Bool
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		killer.Cancel()
		close(exited)
		if !stopped.Load() {
			text := p.log()
			fail("%s ended with %v:\n%s", name, cmd.ProcessState, text[max(0, len(text)-2000):])
		}
	}()
	p.stop = sync.OnceFunc(func() {
		stopped.Store(true)
		_ = cmd.Process.Kill()
		<-exited
	})
	atExit(p.stop)
	return p
}

// startSelf runs another of this program's commands.
func (r *rig) startSelf(name string, args ...string) *process {
	self, err := os.Executable()
	must(err)
	return r.start(name, self, append([]string{name}, args...)...)
}

func (p *process) log() string {
	text, err := os.ReadFile(p.logFile)
	must(err)
	return string(text)
}

// memory returns the resident set in bytes, now and at its largest.
func (p *process) memory() (now, peak int64) {
	proc, err := procfs.NewProc(p.pid)
	must(err)
	status, err := proc.NewStatus()
	must(err)
	return int64(status.VmRSS), int64(status.VmHWM)
}

// cpu is the processor time of the three parties to a measurement.
type cpu struct{ load, server, postgres time.Duration }

// clockTick is the unit of the times in /proc.
const clockTick = 10 * time.Millisecond

// readCPU counts all of Postgres's processes, those that have ended included.
func (r *rig) readCPU(load, server int) (used cpu) {
	procs, err := procfs.AllProcs()
	must(err)
	for _, proc := range procs {
		stat, err := proc.Stat()
		if err != nil {
			continue // it has just ended
		}
		own := time.Duration(stat.UTime+stat.STime) * clockTick
		switch {
		case stat.PID == load:
			used.load = own
		case stat.PID == server:
			used.server = own
		case stat.PID == r.postmaster, stat.PPID == r.postmaster:
			used.postgres += own + time.Duration(stat.CUTime+stat.CSTime)*clockTick
		}
	}
	return used
}

func (c cpu) minus(d cpu) cpu {
	return cpu{c.load - d.load, c.server - d.server, c.postgres - d.postgres}
}

func (c cpu) plus(d cpu) cpu {
	return cpu{c.load + d.load, c.server + d.server, c.postgres + d.postgres}
}
