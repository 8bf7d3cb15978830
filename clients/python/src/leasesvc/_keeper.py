"""Keeping a term while its work runs, and releasing it with the outcome."""

import contextlib
import math
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, cast

from . import _timing as timing
from . import _wire as wire
from ._call import Call
from ._errors import LeaseError, LostError, UnreleasedError, report
from ._task import Stop, Task
from ._transport import Answer, Transport
from ._types import Lease


class Keeper:
    """Renews a term and notices its loss. It takes no lock for that, since a fork could copy one that is held."""

    def __init__(
        self,
        transport: Transport,
        granted: Answer,
        on_error: Callable[[Exception], object] | None,
        renew_every: float = math.inf,
    ) -> None:
        self.lease = cast(Lease, dict(granted.reply))
        self._secret: str = cast(dict[str, Any], self.lease).pop("secret")
        self._transport, self._on_error = transport, on_error
        self._ttl = self.lease["ttl_ms"] / 1000
        self._paced_ttl = min(self._ttl, renew_every / timing.RENEW_AT)  # the TTL whose pace the renewals keep
        self._sent = granted.sent  # when the last successful request left
        self._pid = os.getpid()
        self._last_fault: Exception | None = None
        self._loss: LostError | None = None
        self.dismissal: LostError | None = None  # the work must stop, though the term goes on
        self.on_stop: list[Callable[[], object]] = []  # called at a loss, a dismissal and the work's end
        self.shields = 0  # while there are any, the client does not cancel async work
        self.over = False  # the server has said that the term is over, so a rival may be at work
        self.ended = False  # the work has returned
        self.chosen: dict[str, object] = {}  # fields of the release
        self.result: str | None = None  # the work's value, which the server takes even after an expiry
        self.settled = False  # if the work returns, nothing that becomes of the lease is an error
        self.committed = False  # the work has committed a fenced transaction
        self.offered: str | None = None  # the latest checkpoint that the work has tried to save
        self.succeeded = False  # the work has said that it is complete
        self._latest: dict[str, str] = {}  # of the checkpoint and the value, as the work has given them
        self._sequence = 0
        self._numbering = threading.Lock()  # a forked child is refused before it gets here

    def forked(self) -> bool:
        return os.getpid() != self._pid

    def until(self, share: float) -> float:
        """The time until the term reaches this share of its TTL without a renewal."""
        return self._ttl * share - self._sent.age()

    def loss(self) -> LostError | None:
        """Why the term was lost, if it was. It reads the clocks, so it is right at once after a freeze."""
        if self.forked():
            return self.lost_error("The term belongs to the process that this one was forked from.")
        if not self._loss and not self.ended and self.until(timing.STOP_WORK_AT) <= 0:
            error = self.lost_error(f"It was not renewed for {self._sent.age():.1f} s of its TTL of {self._ttl:g} s.")
            error.__cause__ = self._last_fault
            self.lose(error)
        return self._loss

    def lost_error(self, detail: str, **problem: object) -> LostError:
        return LostError(detail, name=self.lease["name"], **problem)

    def dismiss(self) -> None:
        if not self.ended:
            self.dismissal = self.lost_error("The work was told to stop.")
            self._notify()

    @contextlib.contextmanager
    def shielded(self, change: int = 1) -> Iterator[None]:
        """Puts off the cancelling of async work for a block. Within one, a change of -1 allows it again."""
        try:
            self._add_shield(change)
            yield
        finally:
            self._add_shield(-change)

    def _add_shield(self, change: int) -> None:
        self.shields += change
        if not self.shields and not self.ended and (self._loss or self.dismissal):
            self._notify()

    def lose(self, error: LostError) -> None:
        if not self._loss:
            self._loss = error
            self._notify()

    def end(self) -> None:
        """Notes that the work has returned, and stops any thread that it has left behind."""
        self.loss()  # the last look at the clocks
        self.ended = True
        self._notify()

    def _notify(self) -> None:
        for notify in self.on_stop:
            notify()

    def keep(self, stop: Stop) -> None:
        """Runs until the term ends. The clocks are watched apart from the renewals, so no request delays that."""
        renewing = Task(self._keep_renewing)
        try:
            while not (self.loss() or self.ended):
                stop.sleep(min(self.until(timing.STOP_WORK_AT), timing.CLOCK_CHECK))
            stop.wait(renewing)  # the work may clean up under the lease
        finally:
            renewing.cancel()

    def _keep_renewing(self, stop: Stop) -> None:
        def on_error(error: Exception) -> None:
            self._last_fault = error
            report(self._on_error, error)

        while not (self.over or self.ended):  # a signal may keep the release from ever stopping this
            if (due := self._paced_ttl * timing.RENEW_AT - self._sent.age()) > 0:
                stop.sleep(min(due, timing.CLOCK_CHECK))
                continue
            try:
                # A second try that is still open when the first is answered serves as the next renewal.
                self.renew(stop, {}, retry_for=math.inf, on_early_answer=self._extend, on_error=on_error)
            except Exception as error:
                if not isinstance(error, LostError):
                    on_error(error)
                # A revoked term goes on asking, to learn if it is ended by force.
                stop.sleep(self._paced_ttl * (timing.RENEW_AT if self._loss else timing.RETRY_WITHIN))

    def renew(self, stop: Stop, fields: dict[str, object], **how: Any) -> None:
        epoch = self.lease["epoch"]
        request = wire.renewal(self.lease["name"], self._secret, {**fields, "epoch": epoch})
        try:
            pace = timing.renewal_pace(self._paced_ttl)
            self._extend(Call(self._transport, request, ttl=self._ttl, pace=pace, **how).run(stop))
        except LostError as error:
            # A revoked term lasts until it is released or expires.
            self.over |= not (error.lease and error.lease["state"] == "revoked" and error.lease["epoch"] == epoch)
            self.lose(error)
            raise

    def change(self, field: str, text: str) -> Task[None]:
        """Stores a checkpoint or a value. A higher sequence never has older text, so the order of arrival is moot."""
        self._latest[field] = text

        def send(stop: Stop) -> None:
            while True:
                with self._numbering:
                    self._sequence += 1
                    fields = {field: self._latest[field], "sequence": (sequence := self._sequence)}
                try:
                    return self.renew(stop, fields)
                except LeaseError as error:
                    if error.reason != "superseded" or sequence == self._sequence:
                        raise

        return Task(send)

    def _extend(self, answer: Answer) -> None:
        self.loss()  # an answer that comes too late does not undo a loss
        if answer.sent.steady > self._sent.steady:
            self._sent, self._last_fault = answer.sent, None

    def release(self, failure: str | None) -> None:
        """The note of a failure holds no error's text, since others can read the history."""
        # The checkpoint goes along, since a revoked term can write it in no other way.
        result = {"exit_code": 0, "checkpoint": self.offered, **self.chosen}
        if result["exit_code"] not in range(256):
            result["exit_code"] = 255
        if self._loss and (failure or not self.settled):
            failure = "the lease was lost"
        if failure and not self.succeeded:
            result = {"note": failure, **result, "exit_code": result["exit_code"] or 1}
        if result.get("unstarted"):
            result = {"unstarted": True, "exit_code": None}
        result["result"] = None if result["exit_code"] else self.result
        if not self.over or result["result"] is not None:
            self._release(result, failed=bool(failure))

    def hand_back(self) -> None:
        """Releases a term whose work never began, so that its tick keeps the attempt."""
        self._release({"unstarted": True}, failed=False)

    def _release(self, result: dict[str, object], failed: bool) -> None:
        """Nothing stops a release, since the lease would stay held until it expires."""
        retry_for = min(timing.RELEASE_RETRY, max(self.until(1), timing.SECOND_TRY))
        try:
            request = wire.release(self.lease["name"], self._secret, result)
            lease = Call(self._transport, request, ttl=self._ttl, retry_for=retry_for).run(Stop()).reply
        except LostError as error:
            return self.lose(error)
        except Exception as error:
            bad = error.field if isinstance(error, LeaseError) else None
            if bad in ("note", "checkpoint", "result") and result.get(bad) is not None:
                # Bad text must not cost the work its success.
                self._release({**result, bad: None}, failed)
                if bad != "note":
                    raise
                return report(self._on_error, error)
            detail = "The work ran, but the lease was not released."
            raise UnreleasedError(detail, name=self.lease["name"]) from error
        # A fence can tell the work of a revoke before a renewal does.
        ended = lease.get("previous", {})
        if failed and ended.get("epoch") == self.lease["epoch"] and ended["outcome"] in ("revoked", "preempted"):
            self.lose(self.lost_error(f"The term was {ended['outcome']}.", reason=ended["outcome"], lease=lease))
