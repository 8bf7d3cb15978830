# shellcheck shell=sh
# What the examples share. They set $name and then source this file.
#
#   LEASESVC_URL      the server (http://127.0.0.1:8080)
#   LEASESVC_API_KEY  its key, if it needs one
#   TTL               whole seconds, at least 10 (30)

url=${LEASESVC_URL:-http://127.0.0.1:8080}
# A key is often saved in quotes, or as NAME=key.
key=$(printf %s "${LEASESVC_API_KEY:-}" | tr -d "[:space:]\"'" | sed 's/^[A-Za-z_][A-Za-z0-9_]*=\([^=]\)/\1/')
unset LEASESVC_API_KEY # the job has no need of it
ttl=${TTL:-30}

# fail CODE MESSAGE
fail() {
	printf '%s: %s\n' "${0##*/}" "$2" >&2
	exit "$1"
}

case $ttl in
*[!0-9]* | 0* | ?) fail 64 "TTL must be a whole number of seconds, at least 10" ;;
esac
case $url in
*,*) fail 64 "LEASESVC_URL must name one server: these scripts do not fail over" ;;
esac

# Slow is not dead. These times are in seconds.
step=$((ttl / 10))            # the pause between renewals, and from TERM to KILL
renew_limit=$((step * 3))     # a write on a slow database may take two steps
stop_at=$((step * 7))         # the age of the last renewal at which the job is stopped
answer_limit=27               # a server may work for 25 s, as when its database is waking
confirm_within=''             # a script sets it so that a grant which it never hears soon lapses
scheduled=''                  # a script sets it if it acquires with a schedule
leader=''                     # a script sets it if being told to stop is no failure

# need COMMAND comes before the acquire, so that a broken host does not use up a tick.
need() {
	case $1 in
	*/*)
		[ -e "$1" ] || fail 127 "$1: not found"
		if [ -d "$1" ] || [ ! -x "$1" ]; then fail 126 "$1: not executable"; fi
		;;
	*) command -v -- "$1" >/dev/null || fail 127 "$1: not found" ;;
	esac
}

# Every byte is percent-encoded, so any name is one path segment.
path=$(printf %s "${name:?}" | od -An -v -tx1 | tr -d '\n' | sed 's/  *\(..\)/%\1/g; s/ //g')

# Proposing the secret makes a retry safe: it gets the same term back.
new_secret() {
	secret=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
}

# post ACTION SECONDS [CURL_OPTION...] sets $status, $reply, and $took in seconds, rounded up.
#
# It leaves the status to the caller: plain curl exits 0 on a 409, and --fail
# exits 22 for "held" and "broken" alike. The secret and the key travel on
# standard input, where ps cannot show them.
post() {
	action=$1 seconds=$2
	shift 2
	reply=$(
		{
			printf 'data-urlencode = "secret=%s"\n' "$(printf %s "$secret" | sed 's/["\\]/\\&/g')"
			[ -z "$key" ] || printf 'header = "Authorization: Bearer %s"\n' "$key"
		} | curl --config - --silent --show-error --include --connect-timeout 3 --max-time "$seconds" \
			--write-out '\ntook %{time_total} status %{http_code}\n' "$@" "${url%/}/leases/$path/$action" 2>&1
	) && status=${reply##* } || status=000
	took=$(printf '%s\n' "$reply" | awk -v took="$seconds" '/^took / { took = int($2) + 1 } END { print took }')
	# Another web server's 200 is no grant, and its 409 no refusal.
	case $status:$reply in
	200:*'"epoch":'* | 4??:*'"code":'*) ;;
	200:* | 409:* | 410:*) reply="curl: the reply (HTTP $status) is not from leasesvc" status=000 ;;
	esac
}

# ask is post, with up to three tries while there is no answer. It begins none after 30 s.
ask() {
	spent=0
	for try in 1 2 3; do
		if [ "$1" = acquire ] && [ -n "$scheduled" ]; then
			post "$@" -d "asked_ago=$spent" # or a late try might take the next tick
		else
			post "$@"
		fi
		spent=$((spent + took))
		case $status in
		000 | 5??) [ "$try" -lt 3 ] && [ "$spent" -lt 30 ] && sleep 1 || return 0 ;;
		*) return 0 ;;
		esac
	done
}

# give_up WHAT ends the script, loudly, after a status that is no answer about the lease.
give_up() {
	why="$1: $(printf '%s\n' "$reply" | grep -e '^{' -e 'curl:' | tail -n 1)"
	case $status:$name:$why in
	404:*/*:*%2F*) fail 69 "$1: a proxy on the way decodes the %2F that stands for the slash in the name" ;;
	esac
	case $status in
	400) fail 64 "$why" ;;
	401 | 403) fail 77 "$why" ;;
	410) fail 76 "$why" ;;
	*) fail 69 "$why (status $status)" ;;
	esac
}

# acquire WAIT [CURL_OPTION...] asks for the lease. If $status is then 200, the
# job may start, and $LEASE_EPOCH is its fencing token.
acquire() {
	limit=$(($1 + answer_limit)) tick=''
	[ "$1" -eq 0 ] || set -- "$@" -d "wait=$1"
	shift
	while :; do
		ask acquire "$limit" "$@" -d "ttl=$ttl" --data-urlencode "holder=$(uname -n):$$" \
			${confirm_within:+-d "confirm_within=$confirm_within"} ${tick:+-d "tick=$tick"}
		case $reply in
		*'"tick":"'*) [ -z "$scheduled" ] || tick=${reply#*'"tick":"'} tick=${tick%%'"'*} ;;
		esac
		[ "$status" != 200 ] || confirm
		case $status:$reply in
		409:*'"reason":"starting"'*) sleep 1 ;; # a rival's grant may yet lapse
		410:*'"reason":"unstarted"'*)           # ours has lapsed
			[ "$confirm_within" != "$ttl" ] || return 0
			confirm_within=$ttl
			new_secret
			;;
		*) return 0 ;;
		esac
	done
}

# confirm renews a grant that is unconfirmed, or that may have grown old on its way.
confirm() {
	LEASE_EPOCH=$(printf '%s\n' "$reply" | tr -d '\r' | awk 'tolower($1) == "lease-epoch:" { print $2 }')
	export LEASE_EPOCH
	[ -n "$confirm_within" ] || [ "$took" -gt "$step" ] || return 0
	ask renew "$renew_limit"
	case $status in
	200 | 410) ;;
	*) # Hand the term back, so that a tick keeps its attempt.
		(post release "$renew_limit" -d unstarted=true)
		;;
	esac
}

nap() {
	sleep "$step" >/dev/null 2>&1
}

# The age runs from when the last successful request was sent. No pause and no
# try takes it past $stop_at, so the job is dead before the term ends.
keep_renewing() {
	trap '' TERM HUP # these often go to the whole group, and the job may be slow to obey
	age=$took
	while [ $((age + step)) -lt "$stop_at" ]; do
		if [ "$took" -le "$step" ]; then
			nap
			age=$((age + step))
		fi
		kill -0 "$job" || return 0
		post renew $((stop_at - age < renew_limit ? stop_at - age : renew_limit))
		case $status in
		200) age=$took ;;
		410) break ;;
		*) age=$((age + took)) ;;
		esac
	done
	kill -USR1 $$
	kill "$job"
	nap
	kill -KILL "$job"
}

# hold COMMAND... runs a job under the term just acquired, and releases it. It
# sets $code to the job's exit code, and $lost or $stopped if it ended the job.
#
# Only the job's own process is signalled. `leasesvc run` stops its descendants too.
hold() {
	lost='' stopped=''
	{ "$@" <&3 3<&- & } 3<&0
	job=$!
	trap 'lost=yes' USR1
	trap 'stopped=yes; kill "$job" 2>/dev/null' TERM INT HUP
	keep_renewing >/dev/null 2>&1 &
	renewer=$!
	until
		wait "$job" 2>/dev/null
		code=$?
		! kill -0 "$job" 2>/dev/null
	do :; done # a trap ends a wait early
	{ kill -KILL "$renewer" && wait "$renewer"; } 2>/dev/null
	trap - TERM INT HUP

	# Work that was cut short is no success, however it exits. A leader that steps down is not cut short.
	if [ -n "$lost" ] || { [ -n "$stopped" ] && [ -z "$leader" ]; }; then code=143; fi
	ask release "$answer_limit" -d "exit_code=$code"
	case $status in
	200) ;;
	410) lost=yes ;;
	*) printf '%s: could not release %s, so it will expire\n' "${0##*/}" "$name" >&2 ;;
	esac
}

# run_once COMMAND... is hold for a script that then ends.
run_once() {
	hold "$@"
	[ -z "$lost" ] || fail 76 "lost $name while the job ran"
	exit "$code"
}
