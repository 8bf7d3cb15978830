"""Every duration that the client chooses, in seconds.

They are the Go SDK's, and follow one rule: a slow server is waited for, and a silent one is left.
"""

import random
import re
import time
from datetime import timedelta
from typing import NamedTuple

from ._errors import invalid

# How long a try stays open beyond its wait. A server works on a request for up to 25 s.
ANSWER_LIMIT = 27.0
# How long a try may go unanswered before another is sent beside it.
SECOND_TRY = 2.5
# The same for each later try. It puts the third after the slowest write at the default TTL.
LATER_TRY = 4.5
# Probes of /healthz tell a frozen server from a slow one, within 3 s.
PROBE_EVERY = 0.9
PROBE_LIMIT = 1.5
# How often a call that waits looks at what the probes have found.
HEALTH_CHECK = 0.1
# How long a connection is kept unused. Load balancers drop one after 60 s.
IDLE_LIMIT = 50.0
# The most that one request waits. Proxies give a server up after 60 s.
LONGEST_WAIT = 25.0
# The most that a request waits until one is answered, since its connection may be dead.
FIRST_WAIT = 1.0
# A grant is confirmed after a longer wait than this, and has at least this long for it.
CONFIRM_WITHIN = 5.0
# How long a release outlasts an outage while its term lasts. It covers the outage that a job rides out.
RELEASE_RETRY = 180.0
# How long a call that gives up may spend on handing back what it has won.
HAND_BACK_LIMIT = 15.0
# How long a refused key is given to be replaced.
NEW_KEY_LIMIT = 10.0
# Timers stand still in a suspended machine, so the clocks are read this often.
CLOCK_CHECK = 0.25
# How often a job is renewed under the long TTL that the server chooses for it.
JOB_RENEWAL = 5.0
# However little `every` is to catch up, it starts a tick that is this late.
ALWAYS_IN_TIME = 5.0
LONGEST_CATCH_UP = 365 * 86400.0
# The pause before `every` or `share` starts work again lies between these.
SHORTEST_REST = 1.0
LONGEST_REST = 60.0

# Shares of the TTL, counted from when the last successful request was sent.
RENEW_AT = 1 / 6
START_BY = 1 / 3
STOP_WORK_AT = 2 / 3
DEADLINE_AT = 19 / 20
# The longest pause before a failed try is repeated, as a share of the TTL.
RETRY_WITHIN = 1 / 16

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER = r"(\d+(?:\.\d+)?|\.\d+)"
_PART = _NUMBER + " ?(ms|s|m|h|d) ?"


def seconds(field: str, duration: object) -> float:
    if isinstance(duration, timedelta):
        duration = f"{duration.total_seconds():f}s"
    if isinstance(duration, str):
        text = duration.strip()
        if re.fullmatch(f"({_PART})+", text):
            return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_PART, text))
        if re.fullmatch(_NUMBER, text):
            duration = float(text)
    if isinstance(duration, bool) or not isinstance(duration, int | float) or not duration >= 0:
        raise invalid(field, 'must be seconds, a timedelta or text such as "1h30m" or "7d", and not negative')
    # Other libraries count in milliseconds. The slip would show only when a holder dies and nobody takes over.
    if field == "ttl" and duration > _UNITS["h"]:
        meant = f'write "{duration:.0f}ms" if you mean milliseconds, or "{duration:.0f}s" if you do mean so long'
        raise invalid(field, f"is in seconds, and {duration:.0f} is {duration / _UNITS['h']:.1f} hours: {meant}")
    return duration


class Pace(NamedTuple):
    """How long a try goes unanswered before the second is sent, and before each later one."""

    second: float
    later: float


def call_pace(ttl: float) -> Pace:
    """One silent server must not use up a short TTL."""
    return Pace(min(SECOND_TRY, ttl / 4), min(LATER_TRY, ttl / 4))


def renewal_pace(ttl: float) -> Pace:
    """Under running work. It sends no second try while writes take a fifth of the TTL, and leaves time for a third."""
    return Pace(ttl / 4, ttl / 10)


def queued_pace(ttl: float) -> Pace:
    """Behind the commit of an earlier request's second try. Otherwise each second try would cause the next."""
    return Pace(ttl / 2, ttl / 10)


def longest_wait(answered: bool, tries: int) -> float:
    """The most that a try may wait. A long wait follows only an answer, which shows that the connection works."""
    return LONGEST_WAIT if answered and not tries else FIRST_WAIT


class Instant:
    """One reading of both clocks."""

    def __init__(self) -> None:
        self.steady, self.wall = time.monotonic(), time.time()

    def age(self) -> float:
        """The longer of two counts: a suspended machine stops one clock, and the other can be set back."""
        return max(time.monotonic() - self.steady, time.time() - self.wall)


def backoff(failures: int) -> float:
    """The pause after a run of failures. It stays well under the 3 s for which a candidate keeps its place."""
    # The shared generator is left alone, since the program may have seeded it.
    return min(0.025 * (1 << min(failures, 6)), 1.0) * random.SystemRandom().uniform(0.5, 1)
