//go:build !race

package cron

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	leasesvc "github.com/leasesvc/leasesvc/clients/go"
	"github.com/leasesvc/leasesvc/internal/schedule"
	"github.com/leasesvc/leasesvc/internal/server/alerts"
)

var (
	monthSeed = flag.Uint64("seed", 1, "the seed of TestAMonth")
	monthDays = flag.Int("days", 7, "how many days TestAMonth plays; a week has each kind of deploy")
	dayLength = flag.Duration("day", 2*time.Hour, "how long each of those days is, from 2h")
)

// A monthJob is one piece of work, through all the edits of its line.
type monthJob struct {
	id, edits int
	name      string // empty for a generated one
	schedule  string
	lasts     time.Duration
}

// A span is a stretch of time. A zero end is for ever.
type span struct{ from, to time.Time }

func (s span) has(t time.Time) bool { return !t.Before(s.from) && (s.to.IsZero() || !t.After(s.to)) }

func anyHas(spans []span, t time.Time) bool {
	return slices.ContainsFunc(spans, func(s span) bool { return s.has(t) })
}

// A month is a fleet of three, and the record of what was done to it.
type month struct {
	*world
	dice   *rand.Rand
	file   []monthJob
	nextID int
	fleet  [3]*host

	// eras say which file counted when. Between two, either may.
	eras []era
	// reboots and outages may cost any job an alert, and a typo the group.
	reboots, outages, typos []span
	pauses, hangs           map[int][]span

	ledger sync.Mutex
	runs   []*monthRun
	busy   map[int]bool
	ids    map[string]int // by lease
	// hanging is the job whose next run never ends.
	hanging int
}

type era struct {
	span
	file []monthJob
}

type monthRun struct {
	span
	id              int
	tick            time.Time
	hung, succeeded bool
}

// Run a whole month with -days 30 -day 24h.
func TestAMonthOfDeploysLosesNoTickInSilence(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes minutes")
	}
	inWorld(t, func(w *world) {
		m := &month{
			world: w, dice: rand.New(rand.NewPCG(*monthSeed, 0)),
			pauses: map[int][]span{}, hangs: map[int][]span{}, busy: map[int]bool{}, ids: map[string]int{},
		}
		w.perform = m.perform
		w.sweep(time.Minute)
		for range 60 {
			m.file = append(m.file, m.newJob())
		}
		m.idle(time.Minute)
		for i := range m.fleet {
			m.fleet[i] = w.start(crontabOf(m.file), 0)
		}
		m.eras = []era{{span{from: time.Now()}, m.file}}
		deploys := []func(){m.deployUnchanged, m.deployEdit, m.deployRename, m.deployDeletion, m.deployTypo, m.deployAndRollBack, m.deployNewSchedule}
		for day := range *monthDays {
			end := time.Now().Add(*dayLength)
			m.idle(*dayLength/2 - 50*time.Minute)
			deploys[day%len(deploys)]()
			m.idle(*dayLength/2 - 50*time.Minute)
			[]func(){m.outage, m.reboot, m.hang}[day%3]()
			w.until(end)
		}
		time.Sleep(15 * time.Minute)
		m.check()
	})
}

// idle passes up to that much time.
func (m *month) idle(most time.Duration) { time.Sleep(time.Duration(m.dice.Int64N(int64(most)))) }

func (m *month) newJob() monthJob {
	m.nextID++
	j, minute := monthJob{id: m.nextID}, m.dice.IntN(60)
	kind := []struct {
		schedule string
		longest  time.Duration
	}{
		{"*/5 * * * *", 20 * time.Second},
		{"*/15 * * * *", 5 * time.Minute},
		{fmt.Sprintf("%d,%d * * * *", minute/2, minute/2+30), 10 * time.Minute},
		{fmt.Sprintf("%d * * * *", minute), 30 * time.Second},
		{fmt.Sprintf("%d */6 * * *", minute), 2 * time.Hour},
		{fmt.Sprintf("%d %d * * *", minute, m.dice.IntN(24)), 4 * time.Hour},
	}[j.id%6]
	j.schedule, j.lasts = kind.schedule, (time.Second + time.Duration(m.dice.Int64N(int64(kind.longest)))).Truncate(time.Second)
	if m.dice.IntN(2) == 0 {
		j.name = fmt.Sprint("job", j.id)
	}
	return j
}

// crontabOf gives the jobs few programs, so that only their order tells some edited lines apart.
func crontabOf(jobs []monthJob) (content string) {
	for _, j := range jobs {
		if j.name != "" {
			content += "# lease: " + j.name + "\n"
		}
		content += fmt.Sprintf("%s program%d %d %v %d\n", j.schedule, j.id%4, j.id, j.lasts, j.edits)
	}
	return content
}

func idOf(command string) (id int, lasts time.Duration) {
	var program, length string
	must(fmt.Sscan(command, &program, &id, &length))
	return id, must(time.ParseDuration(length))
}

func (m *month) perform(ctx context.Context, _ *host, start Start) error {
	id, lasts := idOf(start.Job.Command)
	r := &monthRun{span: span{from: time.Now()}, id: id, tick: start.Tick}
	m.ledger.Lock()
	if m.busy[id] {
		m.Errorf("job %d overlaps itself at %v", id, r.from)
	}
	if r.hung = m.hanging == id; r.hung {
		m.hanging, lasts = 0, 1000*time.Hour
	}
	m.busy[id], m.runs = true, append(m.runs, r)
	m.ledger.Unlock()
	select {
	case <-ctx.Done():
	case <-time.After(lasts):
	}
	m.ledger.Lock()
	defer m.ledger.Unlock()
	m.busy[id], r.to, r.succeeded = false, time.Now(), ctx.Err() == nil
	return ctx.Err()
}

// leaseOf also notes the names of the file's other jobs, for the alerts.
func (m *month) leaseOf(id int) (name string) {
	for _, job := range must(parseIn("UTC", crontabOf(m.file))).Jobs {
		if m.ids[job.Name], _ = idOf(job.Command); m.ids[job.Name] == id {
			name = job.Name
		}
	}
	return name
}

// replaceHost starts the new daemon beside the old, as Kubernetes does, or a moment after it.
func (m *month) replaceHost(i int, file []monthJob) {
	old := m.fleet[i]
	if m.dice.IntN(2) == 0 {
		old.term()
		m.idle(20 * time.Second)
	}
	m.fleet[i] = m.start(crontabOf(file), 0)
	m.idle(20 * time.Second)
	old.term()
}

// changeEra says that the file stopped counting at from, and that the next has counted since now.
func (m *month) changeEra(from time.Time, file []monthJob) {
	m.leaseOf(0)
	m.eras[len(m.eras)-1].to = from
	m.file, m.eras = file, append(m.eras, era{span{from: time.Now()}, file})
	m.leaseOf(0)
}

// deploy often begins just before a tick that many jobs share.
func (m *month) deploy(file []monthJob) {
	if m.dice.IntN(2) == 0 {
		m.until(time.Now().Truncate(15 * time.Minute).Add(15*time.Minute - time.Duration(m.dice.IntN(30_000))*time.Millisecond))
	}
	for i := range m.fleet {
		from := time.Now()
		if m.replaceHost(i, file); i == 0 {
			time.Sleep(time.Second)
			m.changeEra(from, file)
		}
		m.idle(90 * time.Second)
	}
}

// changed is the file with a change to some of its jobs.
func (m *month) changed(count int, change func(*monthJob)) []monthJob {
	file := slices.Clone(m.file)
	for _, i := range m.dice.Perm(len(file))[:count] {
		change(&file[i])
	}
	return file
}

func (m *month) deployUnchanged() { m.deploy(m.file) }

func (m *month) deployEdit() {
	var paused int
	file := m.changed(10, func(j *monthJob) {
		if j.edits++; paused == 0 || j.name == "" && j.id%6 < 2 {
			paused = j.id
		}
	})
	from := time.Now()
	must(m.admin.Pause(m.Context(), m.leaseOf(paused), leasesvc.PauseOptions{}))
	m.deploy(file)
	m.idle(15 * time.Minute)
	must(m.admin.Resume(m.Context(), m.leaseOf(paused)))
	m.pauses[paused] = append(m.pauses[paused], span{from, time.Now()})
}

func (m *month) rename(j *monthJob) { j.name = fmt.Sprint("job", j.id, "-", m.dice.IntN(1e6)) }

func (m *month) deployRename() { m.deploy(m.changed(10, m.rename)) }

func (m *month) deployDeletion() {
	i := m.dice.IntN(len(m.file))
	m.deploy(slices.Delete(slices.Clone(m.file), i, i+1))
	m.deploy(append(slices.Clone(m.file), m.newJob()))
}

func (m *month) deployNewSchedule() {
	m.deploy(m.changed(10, func(j *monthJob) {
		if j.id%6 == 0 {
			j.schedule = []string{"*/5 * * * *", "*/10 * * * *", "1-59/5 * * * *"}[m.dice.IntN(3)]
		}
	}))
}

// deployTypo has a new pod that exits again and again, while the old ones stay.
func (m *month) deployTypo() {
	from := time.Now()
	for range 4 {
		m.startOn("typo", "UTC", crontabOf(m.file)+"typo\n", 0)
		time.Sleep(time.Minute)
	}
	m.typos = append(m.typos, span{from, time.Now()})
	m.deploy(m.changed(1, func(j *monthJob) { j.edits++ }))
}

func (m *month) deployAndRollBack() {
	before := m.file
	m.deploy(append(m.changed(10, func(j *monthJob) { m.rename(j) })[1:], m.newJob()))
	m.idle(10 * time.Minute)
	var from time.Time
	for i := range m.fleet {
		m.idle(90 * time.Second)
		from = time.Now()
		m.replaceHost(i, before)
	}
	time.Sleep(40 * time.Second)
	m.changeEra(from, before)
}

func (m *month) outage() {
	from := time.Now()
	m.down.Store(true)
	time.Sleep(2 * time.Minute)
	m.down.Store(false)
	m.outages = append(m.outages, span{from, time.Now().Add(time.Minute)})
}

// reboot also kills the hosts that are still draining.
func (m *month) reboot() {
	from := time.Now()
	for _, h := range m.started {
		h.kill()
	}
	m.idle(*dayLength / 12)
	for i := range m.fleet {
		m.idle(time.Minute)
		m.fleet[i] = m.start(crontabOf(m.file), 0)
	}
	m.reboots = append(m.reboots, span{from, time.Now().Add(6 * time.Minute)})
}

// hang lasts until an operator revokes the run.
func (m *month) hang() {
	often := slices.DeleteFunc(slices.Clone(m.file), func(j monthJob) bool { return j.id%6 != 0 })
	id, from := often[m.dice.IntN(len(often))].id, time.Now()
	m.ledger.Lock()
	m.hanging = id
	m.ledger.Unlock()
	time.Sleep(35 * time.Minute)
	lease := m.get(m.leaseOf(id))
	if lease.Trouble != leasesvc.TroubleOverdue {
		m.Errorf("the hung job is %+v", lease)
	}
	must(m.admin.Revoke(m.Context(), lease.Name, lease.Epoch, leasesvc.RevokeOptions{}))
	m.hangs[id] = append(m.hangs[id], span{from, time.Now()})
}

// ticksOf calls visit for each tick that a job must have in an era, or across two that agree on it.
func (m *month) ticksOf(visit func(id int, tick time.Time, certain bool)) {
	has := func(file []monthJob, id int, tick time.Time) bool {
		return slices.ContainsFunc(file, func(j monthJob) bool {
			return j.id == id && must(schedule.Parse(j.schedule, "UTC")).Latest(tick).Equal(tick)
		})
	}
	for i, e := range m.eras {
		from, to := e.from, time.Now()
		if i > 0 {
			from = m.eras[i-1].to
		}
		if i+1 < len(m.eras) {
			to = m.eras[i+1].from
		}
		for _, j := range e.file {
			ticks := must(schedule.Parse(j.schedule, "UTC"))
			for tick := ticks.Next(from); tick.Before(to); tick = ticks.Next(tick) {
				visit(j.id, tick, e.has(tick) || tick.After(e.from) && has(m.eras[i+1].file, j.id, tick))
			}
		}
	}
}

// standingAlerts checks that each alert has a cause, and returns when each job had one.
func (m *month) standingAlerts() map[int][]span {
	standing, since := map[int][]span{}, map[string]time.Time{}
	typosTold, previous := 0, map[string][2]alerts.EventType{}
	for _, a := range m.alerts {
		id, before := m.ids[a.Lease], previous[a.Lease]
		previous[a.Lease] = [2]alerts.EventType{before[1], a.Type}
		switch kind := strings.TrimPrefix(string(a.Type), "lease."); {
		case kind == "recovered" || kind == "closed":
			standing[id] = append(standing[id], span{since[a.Lease], a.at})
			delete(since, a.Lease)
			continue
		case a.Lease == "g/" && anyHas(m.typos, a.at):
			typosTold++
		case a.Type == alerts.Failed && before == [2]alerts.EventType{alerts.Failed, alerts.Closed} && m.lastRunFailed(id, a.at):
			m.Logf("a rollback has brought back a job whose failure no run has mended: %s", a.Body)
		case a.Lease == "g/" || !anyHas(m.reboots, a.at) && !anyHas(m.hangs[id], a.at) && (kind == "failed" || !anyHas(m.outages, a.at)):
			m.Errorf("nothing explains the alert at %v: %s", a.at, a.Body)
		}
		since[a.Lease] = cmp.Or(since[a.Lease], a.at)
	}
	for lease, from := range since {
		standing[m.ids[lease]] = append(standing[m.ids[lease]], span{from: from})
	}
	if typosTold != len(m.typos) || !since["g/"].IsZero() {
		m.Errorf("%d typos raised %d alerts, and one stands since %v", len(m.typos), typosTold, since["g/"])
	}
	return standing
}

func (m *month) lastRunFailed(id int, at time.Time) bool {
	for _, r := range slices.Backward(m.runs) {
		if r.id == id && !r.to.IsZero() && r.to.Before(at) {
			return !r.succeeded && anyHas(m.reboots, r.to)
		}
	}
	return false
}

func (m *month) check() {
	m.ledger.Lock()
	defer m.ledger.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	type jobTick struct {
		id   int
		tick int64
	}
	runs, possible, standing := map[jobTick]*monthRun{}, map[jobTick]bool{}, m.standingAlerts()
	for _, r := range m.runs {
		key := jobTick{r.id, r.tick.Unix()}
		if runs[key] != nil || anyHas(m.pauses[r.id], r.tick) {
			m.Errorf("job %d ran the tick of %v twice, or though it was paused", r.id, r.tick)
		}
		if runs[key] = r; !r.succeeded && !r.to.IsZero() && !r.hung && !anyHas(m.reboots, r.to) {
			m.Errorf("job %d was stopped at %v", r.id, r.to)
		}
	}
	counts := map[string]int{}
	m.ticksOf(func(id int, tick time.Time, certain bool) {
		key := jobTick{id, tick.Unix()}
		r, lostAt := runs[key], tick
		if possible[key] = true; r != nil {
			lostAt = r.to
		}
		// A killed run is noticed when its term has expired, and the next sweep has come.
		toldInTime := func(s span) bool {
			return s.from.Before(lostAt.Add(6*time.Minute)) && (s.to.IsZero() || s.to.After(tick))
		}
		switch {
		case !certain || time.Since(tick) < 10*time.Minute || r != nil && r.to.IsZero():
		case r != nil && r.succeeded && r.from.Sub(tick) < time.Second:
			counts["on time"]++
		case r != nil && r.succeeded:
			counts["caught up"]++
		case anyHas(m.pauses[id], tick):
			counts["paused"]++
		case slices.ContainsFunc(standing[id], toldInTime):
			counts["alerted"]++
		default:
			m.Errorf("job %d lost the tick of %v in silence: %+v", id, tick, r)
		}
	})
	for key, r := range runs {
		if !possible[key] {
			m.Errorf("job %d ran at %v, which the current crontab did not say", r.id, r.tick)
		}
	}
	if m.Logf("seed %d: %d hosts, %d alerts, and these ticks: %v", *monthSeed, len(m.started), len(m.alerts), counts); counts["caught up"] == 0 || counts["alerted"] == 0 {
		m.Error("the month was too quiet to show anything")
	}
}
