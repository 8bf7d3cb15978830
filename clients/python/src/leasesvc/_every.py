"""Periodic work. The server says what is due, and when to ask again."""

import math
from collections.abc import Callable
from typing import Any, cast

from . import _timing as timing
from . import _wire as wire
from ._acquire import Acquisition
from ._call import Call
from ._errors import HeldError, LeaseError, TickTakenError, invalid, may_mend, report, warner
from ._hold import Hold
from ._task import Stop
from ._term import Term
from ._transport import Transport
from ._types import Duration, Options


class Job:
    def __init__(
        self,
        transport: Transport,
        name: str,
        work: Callable[[Term], object],
        options: Options,
        catch_up: Duration | None,
        drain: Duration,
    ) -> None:
        if not options.get("schedule"):
            raise invalid("schedule", "is required for every")
        for key in ("tick", "slots", "once", "retain"):
            if options.get(key):
                raise invalid(key, "is not for every")
        Acquisition(transport, name, options)  # bad input is refused now, and not at the first tick
        if unknown := options.keys() - Options.__optional_keys__:
            raise invalid(min(unknown), "is not an option")
        self._transport, self._name, self._work = transport, name, work
        self._on_error = options.get("on_error") or warner(name)
        self._options: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        self._options["on_error"] = self._on_error
        self._declaration = {key: self._options.pop(key, None) for key in ("schedule", "timezone")}
        if catch_up is not None:
            late = max(timing.seconds("catch_up", catch_up), timing.seconds("wait", options.get("wait") or 0))
            self._declaration["catch_up"] = min(max(late, timing.ALWAYS_IN_TIME), timing.LONGEST_CATCH_UP)
        self._drain = timing.seconds("drain", drain)
        self._schedule: str | None = None  # ours, as the server writes it
        self._followed: str | None = None  # the lease's

    def run(self, stop: Stop) -> None:
        while True:
            pause = timing.SHORTEST_REST  # after a run, it lets a replica that stands by take the next attempt
            try:
                answer = self._attend(stop)
                if "due" in answer:
                    self._attempt(stop, answer["due"])
                else:
                    pause = answer["ask_again_in_ms"] / 1000
            except LeaseError as error:
                # Once the job is declared, a badly set proxy may be only one of many.
                if not (may_mend(error) or (error.code == "unsupported" and self._schedule)):
                    raise
                report(self._on_error, error)
            stop.sleep(pause)

    def _attend(self, stop: Stop) -> Any:
        fields = {**self._declaration, "starting": self._schedule is None}
        request = wire.post(
            wire.about(self._name, "/attend"), fields, lambda a: {"lease", "ask_again_in_ms"} <= a.keys()
        )
        answer = Call(self._transport, request).run(stop).reply
        theirs = answer["lease"].get("schedule")
        self._schedule = self._schedule or theirs
        if theirs not in (self._schedule, self._followed):
            detail = f"Following the schedule {theirs!r}, which a newer replica has declared."
            report(self._on_error, LeaseError(detail, name=self._name, code="conflict"))
        self._followed = theirs
        return answer

    def _attempt(self, stop: Stop, due: dict[str, Any]) -> None:
        """Its error says why the run could not be asked for."""
        options = self._options | ({"tick": due["tick"]} if "tick" in due else {"triggered": True})
        renew_every = math.inf
        if "ttl" not in options:
            options["ttl"], renew_every = f"{due['ttl_ms']}ms", timing.JOB_RENEWAL
        hold = Hold(self._transport, self._name, cast(Options, options), stand_by=True, renew_every=renew_every)
        try:
            hold._run_until(stop, self._work, self._drain)
        except (HeldError, TickTakenError):
            pass  # another replica has it
        except Exception as error:
            if not hold._entered:
                raise
            report(self._on_error, error)
