package cron

import (
	"cmp"
	"maps"
	"os/user"
	"slices"
	"strings"

	"github.com/leasesvc/leasesvc/internal/runner/crontab"
)

const (
	// ownPrefix begins the names of leasesvc's own settings.
	ownPrefix = "LEASESVC_"
	// carriedPrefix hides a crontab's variable until the job's shell starts. Before
	// that, TZ, HTTPS_PROXY or LD_PRELOAD would act on `run`, which may be root's.
	carriedPrefix = "LEASESVC_CRONTAB_"
)

// carriedVariables are the crontab's variables, as [Exec] expects them.
func carriedVariables(job *crontab.Job) (carried []string) {
	values := map[string]string{}
	for _, variable := range job.Variables {
		name, value, _ := strings.Cut(variable, "=")
		values[name] = value
	}
	for name, value := range values {
		// `run` keeps a key from its command under cron too.
		if job.Kind != crontab.Leased || !isCredential(name, value) {
			carried = append(carried, carriedPrefix+name+"="+value)
		}
	}
	return carried
}

func isCredential(name, value string) bool {
	return strings.HasPrefix(name, "LEASESVC_API_KEY") || name == "LEASESVC_URL" && strings.Contains(value, "@")
}

// termVariables are set by `run`, and no crontab overrides them.
var termVariables = []string{
	"LEASE_NAME", "LEASE_EPOCH", "LEASE_TICK", "LEASE_ATTEMPT", "LEASE_PREVIOUS", "LEASE_SLOT", "LEASE_CHECKPOINT", "LEASE_CHECKPOINT_FILE",
}

// jobEnvironment is the daemon's environment without its secrets, then what cron
// sets, then the crontab's variables. A container is configured through its
// environment, so jobs inherit it, which they do not under cron.
//
// The account is nil if the host has no name for the daemon's user. Named says
// that it comes from the crontab's user column.
func jobEnvironment(inherited []string, account *user.User, named bool) map[string]string {
	env, carried := map[string]string{}, map[string]string{}
	for _, entry := range inherited {
		name, value, _ := strings.Cut(entry, "=")
		if name, isCarried := strings.CutPrefix(name, carriedPrefix); isCarried {
			carried[name] = value
		} else if !strings.HasPrefix(name, ownPrefix) || (name == "LEASESVC_URL" || name == "LEASESVC_CA_FILE") && !isCredential(name, value) {
			env[name] = value
		}
	}
	env["SHELL"], env["PATH"] = "/bin/sh", cmp.Or(env["PATH"], "/usr/bin:/bin")
	if account != nil {
		if named || env["HOME"] == "" {
			env["HOME"] = account.HomeDir
		}
		if env["USER"] != "" {
			env["USER"] = account.Username
		}
		env["LOGNAME"] = account.Username
	}
	maps.DeleteFunc(carried, func(name, _ string) bool {
		_, set := env[name]
		return set && (name == "LOGNAME" || slices.Contains(termVariables, name))
	})
	maps.Copy(env, carried)
	return env
}
