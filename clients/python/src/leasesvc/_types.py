"""Options, and the server's replies. Times in replies are RFC 3339 text."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, Literal, TypedDict

Duration = float | timedelta | str
"""Seconds, a timedelta, or text such as "90s", "1h30m" or "7d"."""


class ShareOptions(TypedDict, total=False):
    """The options but `slots`, which `share` takes as an argument."""

    holder: str
    """A label for people. The default is the host's name and the process id."""
    ttl: Duration
    """How long the term outlives its last renewal. The default is 30 seconds. Over an hour, it needs a unit."""
    value: str
    """Text that is published with the term, such as the holder's address."""
    wait: Duration
    """How long to queue, up to `math.inf`. It outlasts outages, and does not limit the work."""
    priority: int
    preempt: bool
    """Lets a waiting candidate revoke a holder of lower priority, if both set it."""
    schedule: str
    """A cron schedule. The request is for the tick that is current at the call."""
    timezone: str
    """By default the lease's, if that has the same schedule, and otherwise UTC."""
    tick: datetime | str
    """Names the scheduled time outright. A datetime needs a time zone."""
    attempts: int
    """How often a tick may be started. The default is once."""
    once: bool
    """Grants the name until one term succeeds. Later calls raise `DoneError`."""
    fingerprint: str | bytes
    """The request's content, of any size. If a `once` name was first used with another, the code is `conflict`."""
    retain: Duration
    """Deletes the lease once it has been free for this long. The default with `once` is 7 days."""
    min_hold: Duration
    """Keeps others out for this long from the start of the term."""
    lock_delay: Duration
    """Keeps others out for this long if the term expires."""
    confirm_within: Duration
    """Makes a grant lapse this soon unless it is renewed. `lease` sets it with a tick or a long wait."""
    retry_for: Duration
    """Replaces the client's `retry_for` while the lease is asked for."""
    on_error: Callable[[Exception], object]
    """Hears of the errors that a call goes on after. Renewals wait for it, so it must be quick."""


class Options(ShareOptions, total=False):
    """How to ask for a lease."""

    slots: int
    """Allows this many holders at once."""


class Revocation(TypedDict, total=False):
    reason: str
    key: str
    forced: bool


class EndedTerm(TypedDict, total=False):
    epoch: int
    holder: str
    acquired_at: str
    ended_at: str
    outcome: Literal["released", "failed", "expired", "revoked", "preempted", "unstarted"]
    exit_code: int
    note: str
    reason: str
    tick: str
    attempt: int
    triggered: bool
    key: str
    revoked_by: str
    forced: bool
    revocations: list[Revocation]


class Expectation(TypedDict, total=False):
    held: bool
    late_ms: int
    failures: int
    group: str


class Pause(TypedDict, total=False):
    until: str
    reason: str
    key: str


class Candidate(TypedDict, total=False):
    holder: str
    priority: int
    slots: int


class Line(TypedDict, total=False):
    number: int
    program: str
    waiting: bool


class Lease(TypedDict, total=False):
    """A lease always has its first four members."""

    name: str
    state: Literal["held", "revoked", "free"]
    epoch: int
    cursor: str
    holder: str
    value: str
    priority: int
    ttl_ms: int
    acquired_at: str
    expires_at: str
    expires_in_ms: int
    unconfirmed: bool
    sequence: int
    revoke_reason: str
    triggered: bool
    once: bool
    fingerprint: str
    tick: str
    attempt: int
    attempts: int
    available_at: str
    schedule: str
    timezone: str
    next_tick: str
    overdue: bool
    missed_tick: str
    retry_tick: str
    trouble: Literal["unreadable", "future", "overdue", "failed", "crontab"]
    crontab_trouble: str
    trigger_waiting: bool
    catch_up_ms: int
    line: Line
    expect: Expectation
    paused: Pause
    slot: int
    slots: list[Lease]
    checkpoint: str
    done: bool
    retain_ms: int
    successor: str
    last_success_at: str
    previous: EndedTerm
    candidates: list[Candidate]


class _Secret(str):
    def __repr__(self) -> str:
        return "'[redacted]'"


class Grant(dict[str, Any]):
    """The members of a `Lease`, and its `secret`. Printing hides that. JSON keeps it, so a term can be passed on."""

    def __init__(self, members: Any = (), **more: Any) -> None:
        super().__init__(members, **more)
        if "secret" in self:
            self["secret"] = _Secret(self["secret"])

    @property
    def secret(self) -> str:
        return str(self["secret"])


class Page(TypedDict, total=False):
    leases: list[Lease]
    next: str
    """The `after` of the next page. It is absent on the last."""


class Output(TypedDict):
    epoch: int
    output: str
    truncated: bool
