"""A term, as its work sees it."""

import threading
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, cast

from . import _timing as timing
from . import _wire as wire
from ._fence import Fence
from ._keeper import Keeper
from ._task import Task, WakefulEvent
from ._types import Lease
from ._work import run_plainly

T = TypeVar("T")


class _Lost(WakefulEvent):
    """An event that also reads the clocks, so that it does not depend on a thread having run."""

    def __init__(self, keeper: Keeper) -> None:
        super().__init__()
        self._keeper = keeper
        keeper.on_stop.append(self.set)

    def is_set(self) -> bool:
        return self._keeper.loss() is not None or super().is_set()

    def wait(self, timeout: float | None = None) -> bool:
        if not self.is_set():
            super().wait(timeout)
        return self.is_set()


class Term:
    """One unbroken time with a lease."""

    def __init__(self, keeper: Keeper) -> None:
        self._keeper = keeper
        self.lease: Lease = keeper.lease
        """The lease as it was granted, with its `tick`, `attempt` and `previous` term."""
        self.epoch: int = self.lease["epoch"]
        """The term's number and its fencing token. It can exceed 32 bits."""
        self.slot: int | None = self.lease.get("slot")
        self.checkpoint: str | None = self.lease.get("checkpoint")
        """The checkpoint that came with the grant, or the one that was last saved."""
        self.lost: threading.Event = _Lost(keeper)
        """Is set when the work must stop, or has ended. `term.lost.wait(5)` sleeps for 5 s, or until then."""

    def __repr__(self) -> str:
        return f"<Term {self.lease['name']!r} epoch {self.epoch}>"

    def check(self) -> None:
        """Raises `LostError` if the work must stop."""
        if loss := self._keeper.loss() or self._keeper.dismissal:
            raise loss
        if self._keeper.ended:
            raise self._keeper.lost_error("The term's block has ended.")

    def remaining(self) -> float:
        """The seconds until the work must have stopped, because a rival may start soon after."""
        keeper = self._keeper
        return 0 if keeper.over or keeper.ended or keeper.forked() else max(keeper.until(timing.DEADLINE_AT), 0)

    def save(self, checkpoint: str) -> None:
        """Stores up to 4 KiB that outlives the term. If this fails, the release tries to store it again.

        An `int` is stored as text.
        """
        self._offer(checkpoint).result()
        self.checkpoint = str(checkpoint)

    async def save_async(self, checkpoint: str) -> None:
        await self._offer(checkpoint).result_async()
        self.checkpoint = str(checkpoint)

    def publish(self, value: str) -> None:
        """Replaces the value that observers see."""
        self._change("value", value).result()

    async def publish_async(self, value: str) -> None:
        await self._change("value", value).result_async()

    def transaction(self, db: Any, work: Callable[[Any], T]) -> T:
        """Calls the work with a connection, in a transaction that commits only if no later term has written.

        `db` is a psycopg 3 connection or pool, whose database has the fence. A stale holder gets `LostError`.
        """
        return cast(T, run_plainly(Fence(self._keeper, db, work, is_async=False).transaction()))

    async def transaction_async(self, db: Any, work: Callable[[Any], Awaitable[T]]) -> T:
        return cast(T, await Fence(self._keeper, db, work, is_async=True).transaction())

    def finish(self, db: Any, work: Callable[[Any], T]) -> T:
        """The last `transaction` of a `once` name or a tick. It records that the work is done, and its value as JSON.

        A later term's `finish` returns that value without calling the work.
        """
        return cast(T, run_plainly(Fence(self._keeper, db, work, is_async=False).finish()))

    async def finish_async(self, db: Any, work: Callable[[Any], Awaitable[T]]) -> T:
        return cast(T, await Fence(self._keeper, db, work, is_async=True).finish())

    def set_result(
        self,
        *,
        exit_code: int | None = None,
        note: str | None = None,
        checkpoint: str | None = None,
        succeeded: bool = False,
    ) -> None:
        """Chooses what the release records.

        An exception or a loss is still a failure, unless `succeeded` has said that the work is complete.
        """
        self._keeper.succeeded |= succeeded
        given = {"exit_code": exit_code, "note": note, "checkpoint": checkpoint}
        self._keeper.chosen.update({key: value for key, value in given.items() if value is not None})

    def _offer(self, checkpoint: str) -> Task[None]:
        self._keeper.offered = wire.clean_text("checkpoint", checkpoint)  # a bad one must not replace a good one
        return self._change("checkpoint", checkpoint)

    def _change(self, field: str, text: str) -> Task[None]:
        self.check()
        return self._keeper.change(field, wire.clean_text(field, text))
