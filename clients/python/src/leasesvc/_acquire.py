"""One caller's effort to get a lease, across any number of requests."""

import math
import secrets
import time
from collections.abc import Callable
from typing import Any

from . import _timing as timing
from . import _wire as wire
from ._call import Build, Call
from ._errors import HeldError, LeaseError, LostError, TickTakenError, UnavailableError, invalid, report, unavailable
from ._task import Stop, Stopped, Task
from ._transport import Answer, Transport
from ._types import Options

# How often a late grant is renewed. On a slow database, each earlier second try can make one of these late too.
_START_RENEWALS = 6
# How often at least a term that ended before its work is sought again.
_START_TRIES = 3


class Acquisition:
    def __init__(self, transport: Transport, name: str, options: Options, *, stand_by: bool = False) -> None:
        """With `stand_by`, it waits for the next attempt while a rival runs the tick."""
        wire.refuse_blanks(options)
        self._stand_by = stand_by and (options.get("attempts") or 1) > 1
        self._transport, self._name, self._began = transport, name, timing.Instant()
        fields: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        self._on_error = fields.pop("on_error", None)
        self._ttl = timing.seconds("ttl", fields.get("ttl", 30))
        self._wait = timing.seconds("wait", fields.pop("wait", 0))
        self._retry_for = timing.seconds("retry_for", fields.pop("retry_for", transport.retry_for))
        # The time to allow for confirming a grant, or 0 to leave the field out.
        self._confirm_within = timing.seconds("confirm_within", fields.pop("confirm_within", 0))
        # Most one-use names are free, and a caller seldom goes during a short wait. So they are spared a renewal.
        self._confirm_long_waits_only = bool(fields.get("once")) and not self._confirm_within
        if self._confirm_within and not 1 <= self._confirm_within <= self._ttl:
            raise invalid("confirm_within", "must be from 1 second to the TTL")
        wire.post(wire.about(name), fields)  # bad input is refused here, before anything is sent
        self._fields = fields
        self._may_have_won = False  # the secret may have a term or a place in the queue
        self._won: str | None = None  # the secret that was proposed here, once it has a term

    def begin(self, stop: Stop) -> Answer:
        """Returns a confirmed grant that is young enough to start work under."""
        if "secret" in self._fields:
            raise invalid("secret", "is for acquire alone: two callers with one would both run")
        if self._fields.keys() & {"schedule", "tick", "triggered"} or self._wait > timing.CONFIRM_WITHIN:
            self._confirm_within = self._confirm_within or timing.CONFIRM_WITHIN
        wasted: LeaseError | None = None
        tries = 0
        while True:
            tries += 1
            try:
                return self.with_new_secret(stop, self._start)
            except TickTakenError as error:
                # The attempt that took the tick may be our own, which never ran. That must not pass for a skip.
                if wasted and error.reason != "succeeded":
                    raise wasted from error
                raise
            except LostError as error:
                if error.reason == "unstarted":
                    self._confirm_within *= 2
                else:
                    wasted = error
                if tries >= _START_TRIES and self._began.age() >= max(self._wait, self._retry_for):
                    raise
                report(self._on_error, error)
            except UnavailableError as error:
                if not self._waiting():
                    raise
                wasted = error
                report(self._on_error, error)
            stop.sleep(timing.backoff(tries))

    def with_new_secret(self, stop: Stop, use: Callable[[Stop, str], Answer]) -> Answer:
        """Proposes a secret, so that retries cannot start a second term. On failure, hands back what it has won."""
        secret, self._may_have_won = secrets.token_urlsafe(24), False
        try:
            answer = use(stop, secret)
        except (Exception, Stopped):
            if self._may_have_won:
                self._withdraw(secret)
            raise
        self._won = secret
        return answer

    def hand_back(self) -> None:
        """Releases a term whose grant a signal has kept from the caller."""
        if self._won:
            self._withdraw(self._won)

    def _withdraw(self, secret: str) -> None:
        """If this fails, the term expires or the place in the queue lapses."""
        request = wire.release(self._name, secret, {"unstarted": True})
        releasing = Task(Call(self._transport, request, retry_for=0).run)
        Stop().wait(releasing, timeout=timing.HAND_BACK_LIMIT)  # the caller's stop may be set already
        releasing.cancel()

    def _call(self, stop: Stop, request: wire.Request | Build, pace: timing.Pace | None = None) -> Answer:
        return Call(
            self._transport,
            request,
            ttl=self._ttl,
            pace=pace,
            retry_for=self._retry_for,
            waiting=self._waiting,
            on_error=self._on_error,
        ).run(stop)

    def acquire(self, stop: Stop, secret: str) -> Answer:
        """Asks until the lease is granted, or refused for good."""
        answered, hasty = False, 0
        while True:
            asked = timing.Instant()
            try:
                return self._ask(stop, secret, answered)
            except LeaseError as refusal:
                if not self._worth_asking_again(refusal):
                    raise
            # Asking again at once keeps the place in the queue, but must not become a busy loop.
            answered, hasty = True, hasty + 1 if asked.age() < timing.FIRST_WAIT else 0
            if hasty > 1:
                stop.sleep(timing.backoff(hasty))

    def _ask(self, stop: Stop, secret: str, answered: bool) -> Answer:
        fields = self._fields
        leaves_trace = self._may_have_won

        def build(tries: int) -> wire.Request:
            nonlocal leaves_trace
            self._may_have_won = True
            leaves_trace |= tries > 0
            longest = timing.longest_wait(answered, tries)
            # `preempt` needs a wait, even when ours has just run out.
            wait = min(max(self._wait - self._began.age(), 0.001), longest) if self._wait else 0
            spared = self._confirm_long_waits_only and wait <= timing.FIRST_WAIT
            own = {
                "secret": secret,
                "wait": wait or None,
                "confirm_within": None if spared else min(self._confirm_within, self._ttl) or None,
            }
            if "schedule" in fields and not fields.get("tick"):
                # After an outage, the server would otherwise name a later tick than the caller's.
                own["asked_ago"] = round(time.monotonic() - self._began.steady, 3) or None
            return wire.post(wire.about(self._name, "/acquire"), fields | own, wire.is_grant(self._name, secret), wait)

        try:
            answer = self._call(stop, build)
        except LeaseError as error:
            if not isinstance(error, UnavailableError):
                queued = self._wait > 0 and (isinstance(error, HeldError) or error.reason == "starting")
                self._may_have_won = leaves_trace or queued
            raise
        fields["tick"] = fields.get("tick") or answer.reply.get("tick")
        return answer

    def _worth_asking_again(self, refusal: LeaseError) -> bool:
        self._fields["tick"] = self._fields.get("tick") or refusal.tick  # later requests are for the same tick
        # A rival's unconfirmed start is soon confirmed, or else lapses and leaves us the attempt.
        if refusal.reason == "starting":
            return True
        if refusal.code == "recovering":
            report(self._on_error, refusal)
            return True
        if self._stand_by and refusal.tick and refusal.lease and refusal.lease.get("tick") == refusal.tick:
            self._wait = math.inf
        return isinstance(refusal, HeldError) and refusal.reason != "done" and self._waiting()

    def _waiting(self) -> bool:
        return self._began.age() < self._wait

    def _start(self, stop: Stop, secret: str) -> Answer:
        """Confirms a grant that needs it. Also renews one that spent long in the queue, since that time may be gone."""
        answer = self.acquire(stop, secret)
        ttl = answer.reply["ttl_ms"] / 1000
        renewal = wire.renewal(answer.reply["name"], secret, {"epoch": answer.reply["epoch"]})
        tries, oldest, pace = 0, ttl * timing.RENEW_AT, None
        # A try that is left open would hold up the first renewal under the work, so that calls for one more.
        # If even `queued_pace` leaves one, the work starts all the same.
        while answer.reply.get("unconfirmed") or answer.sent.age() > oldest or answer.left_open > (1 if pace else 0):
            if tries == _START_RENEWALS:
                raise unavailable(self._name, f"replies take too long for a TTL of {ttl:g} s")
            if answer.left_open:
                pace = timing.queued_pace(ttl)
            answer = self._call(stop, renewal, pace)
            tries, oldest = tries + 1, ttl * timing.START_BY
        return answer
