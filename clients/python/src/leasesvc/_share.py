"""Dividing slots among members. Each holds a slot of NAME:members, and the server tells it what its share is."""

import contextlib
import functools
import math
import threading
import time
from collections.abc import Callable
from typing import Any, Literal

from . import _timing as timing
from . import _wire as wire
from ._acquire import Acquisition
from ._call import Call
from ._errors import HeldError, LeaseError, invalid, report, warner
from ._hold import Hold
from ._task import Stop, Stopped, Task
from ._term import Term
from ._transport import Transport
from ._types import Options, ShareOptions

# These are the server's limits.
_MAX_SLOTS = 256
_MAX_NAME = 191 - len(":members")


class _Worker:
    """Asks for one slot, and runs its work."""

    def __init__(self, run: Callable[["_Worker", Stop], None]) -> None:
        # One that rests still counts towards the share, so that the member does not ask again at once.
        self.state: Literal["waiting", "working", "resting", "leaving"] = "waiting"
        self.term: Term | None = None  # while its work runs
        self.task = Task(lambda stop: run(self, stop))

    def holding(self) -> int | None:
        term = self.term
        return term.slot if self.state == "working" and term and not term._keeper.loss() else None

    def dismiss(self) -> None:
        self.state = "leaving"
        self.task.stop.set()


class Member:
    def __init__(
        self, transport: Transport, name: str, slots: int, work: Callable[[Term], object], options: ShareOptions
    ) -> None:
        if type(slots) is not int or not 1 <= slots <= _MAX_SLOTS:
            raise invalid("slots", f"must be from 1 to {_MAX_SLOTS}")
        for key in ("tick", "schedule", "once", "preempt"):
            if options.get(key):
                raise invalid(key, "is not for share")
        self._transport, self._name, self._slots, self._work = transport, name, slots, work
        self._on_error = options.get("on_error") or warner(name)
        self._options: Options = {**options, "slots": slots, "on_error": self._on_error}
        Acquisition(transport, name, self._options)  # bad input is refused before this becomes a member
        if len(name.encode(errors="replace")) > _MAX_NAME:
            raise invalid("name", f"must be at most {_MAX_NAME} bytes for share")
        self._ttl = timing.seconds("ttl", options.get("ttl") or 30)
        self._membership: Term | None = None
        self._lock = threading.Lock()  # for the workers and their states
        self._workers: list[_Worker] = []
        self._rests: dict[int | None, float] = {}  # the last, by slot

    def run(self, stop: Stop) -> None:
        registering, pause = Task(self._register), timing.SHORTEST_REST
        try:
            while True:
                stop.wait(registering, timeout=pause)
                if registering.ended.done():
                    registering.result()
                try:
                    advice = self._ask(stop)
                except LeaseError as error:
                    advice = None
                    report(self._on_error, error)
                if advice:
                    self._follow(advice)
                    pause = advice["ask_again_in_ms"] / 1000
        finally:
            tasks = [registering, *(worker.task for worker in self._workers)]
            for task in tasks:
                task.stop.set()
            for task in tasks:
                task.cancel()

    def _register(self, stop: Stop) -> None:
        """A dead member drops off the list before its slots expire, so that the others are in the queue by then."""

        def stay(term: Term) -> None:
            self._membership = term
            term.lost.wait()

        inherited: Any = {key: self._options.get(key) for key in ("holder", "retry_for", "on_error")}
        options = inherited | {"ttl": f"{max(self._ttl * 2 / 3, 1):.3f}s", "slots": _MAX_SLOTS, "wait": math.inf}
        while True:
            hold = Hold(self._transport, self._name + ":members", options, leader=True)
            try:
                hold._run_until(stop, stay)
            except LeaseError as error:
                # Once this has been a member, a badly set proxy may be only one of many.
                if not (hold._may_try_again(error) or (error.code == "unsupported" and self._membership)):
                    raise
                report(self._on_error, error)
            stop.sleep(timing.SHORTEST_REST)

    def _ask(self, stop: Stop) -> Any:
        """A member that is not on the list gets no advice, and keeps what it has."""
        if not self._membership or self._membership.lost.is_set():
            return None
        with self._lock:
            slots = [worker.holding() for worker in self._workers if worker.state in ("working", "resting")]
        holding = ",".join(str(slot) for slot in slots if slot is not None) or None
        fields = {
            "member": self._membership.slot,
            "slots": self._slots,
            "holding": holding,
            "resting": slots.count(None),
        }
        request = wire.post(wire.about(self._name, "/share"), fields, lambda advice: "ask_again_in_ms" in advice)
        return Call(self._transport, request).run(stop).reply

    def _follow(self, advice: Any) -> None:
        # A worker that has ended is replaced only now, so that a refusal makes no busy loop.
        for worker in [worker for worker in self._workers if worker.task.ended.done()]:
            with self._lock:
                self._workers.remove(worker)
            with contextlib.suppress(Stopped):
                worker.task.result()
        with self._lock:
            for worker in self._workers:
                if worker.holding() in advice["give_up"]:
                    worker.dismiss()
            missing = advice["share"] - sum(worker.state != "leaving" for worker in self._workers)
            for worker in reversed(self._workers):
                if missing < 0 and worker.state == "waiting":
                    worker.dismiss()
                    missing += 1
            for wait in [math.inf] * missing + [0] * advice["adopt"]:
                self._workers.append(_Worker(functools.partial(self._serve, wait)))

    def _serve(self, wait: float, worker: _Worker, stop: Stop) -> None:
        """A worker's whole life. An error that it raises ends the member."""
        hold = Hold(self._transport, self._name, {**self._options, "wait": wait}, leader=True)
        began = time.monotonic()

        def work(term: Term) -> None:
            nonlocal began
            began = time.monotonic()
            try:
                self._begin(worker, term)
                self._work(term)
            finally:
                worker.term = None
                # The lowest free slot is granted first. If work that fails at once freed its slot at once,
                # that would stand in the way of all the others.
                term.lost.wait(began + timing.SHORTEST_REST - time.monotonic())

        try:
            try:
                hold._run_until(stop, work)
                stop.check()
                report(self._on_error, self._fault("The work returned before it was told to stop."))
            except HeldError:
                pass
            except Exception as error:
                if not hold._entered and getattr(error, "status", None) in (400, 401, 403):
                    raise
                report(self._on_error, error)
            if hold._entered and not hold._keeper.loss():
                stop.sleep(self._rest(worker, hold._keeper.lease["slot"], time.monotonic() - began))
        finally:
            with self._lock:
                worker.state = "leaving"

    def _begin(self, worker: _Worker, term: Term) -> None:
        """Refuses a slot whose work still runs here, under a term that was lost."""
        with self._lock:
            if worker.state == "waiting":
                worker.state = "working"
            if any((running := other.term) and running.slot == term.slot for other in self._workers):
                term._keeper.chosen["unstarted"] = True
                raise self._fault(f"The work of an earlier term of slot {term.slot} has not returned.")
            worker.term = term

    def _rest(self, worker: _Worker, slot: int, lasted: float) -> float:
        """The length doubles while a slot's work keeps ending early."""
        with self._lock:
            worker.state = "resting"
            last = 0 if lasted >= timing.LONGEST_REST else self._rests.get(slot, 0)
            self._rests[slot] = min(max(2 * last, timing.SHORTEST_REST), timing.LONGEST_REST)
            return self._rests[slot]

    def _fault(self, detail: str) -> LeaseError:
        return LeaseError(detail, name=self._name, code="work_failed")
