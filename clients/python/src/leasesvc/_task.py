"""Work on a thread of its own, which can be told to stop.

Plain and async code both wait for such a task. So they share one implementation, no signal handler interrupts it,
and neither busy work nor a blocked event loop delays a renewal.
"""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_SIGNAL_CHECK = 0.25


class WakefulEvent(threading.Event):
    """An event that the main thread can wait for without missing a signal.

    A thread that starts another may take a signal that was sent to the process. Python then runs the handler
    only when the main thread next wakes.
    """

    def wait(self, timeout: float | None = None) -> bool:
        end = time.monotonic() + (math.inf if timeout is None else timeout)
        while (left := end - time.monotonic()) > _SIGNAL_CHECK:
            if super().wait(_SIGNAL_CHECK):
                return True
        return super().wait(max(left, 0))


class Stopped(BaseException):
    """Unwinds a task that was told to stop. It never reaches a user."""


class Stop:
    """A task makes all its waits through this, so that `set` can end them."""

    def __init__(self) -> None:
        self._asked: Future[None] = Future()
        self._lock = threading.Lock()
        self._interrupt: Callable[[], None] | None = None

    def set(self) -> None:
        with self._lock:
            if not self._asked.done():
                self._asked.set_result(None)
                if self._interrupt:
                    self._interrupt()

    def check(self) -> None:
        if self._asked.done():
            raise Stopped

    def wait(self, *tasks: "Task[Any]", timeout: float | None = None) -> None:
        """Returns when one of the tasks has ended, or after the time."""
        futures = [self._asked, *(task.ended for task in tasks)]
        concurrent.futures.wait(futures, timeout, concurrent.futures.FIRST_COMPLETED)
        self.check()

    def sleep(self, seconds: float) -> None:
        self.wait(timeout=seconds)

    @contextlib.contextmanager
    def by_calling(self, interrupt: Callable[[], None]) -> Iterator[None]:
        """Says how to end a block that waits in some other way."""
        with self._lock:
            self.check()
            self._interrupt = interrupt
        try:
            yield
        finally:
            with self._lock:
                self._interrupt = None
            self.check()


class Task(Generic[T]):
    """Runs a function on a new thread. A pool would refuse work once the main thread has ended."""

    def __init__(self, function: Callable[[Stop], T], *, start: bool = True) -> None:
        self.stop = Stop()
        self.ended: Future[None] = Future()
        self.ended.set_running_or_notify_cancel()
        self._over = WakefulEvent()
        self._outcome: Future[T] = Future()
        context = contextvars.copy_context()
        self._thread = threading.Thread(target=context.run, args=(self._run, function), name="leasesvc", daemon=True)
        if start:
            with self._stopped_if_interrupted():
                self._thread.start()

    @classmethod
    def run(cls, function: Callable[[Stop], T]) -> T:
        """Starts a task and waits for it. Unlike those two calls, it has no gap in which a signal leaves it running."""
        task = cls(function, start=False)
        with task._stopped_if_interrupted():
            task._thread.start()
            return task.result()

    @contextlib.contextmanager
    def _stopped_if_interrupted(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            # The thread may be running, and nobody else could stop it. One that has not begun cannot be joined.
            with contextlib.suppress(RuntimeError):
                self.cancel()
            raise

    def _run(self, function: Callable[[Stop], T]) -> None:
        try:
            self._outcome.set_result(function(self.stop))
        except BaseException as error:
            self._outcome.set_exception(error)
        finally:
            self.ended.set_result(None)
            self._over.set()

    def cancel(self) -> None:
        """Stops the task, and waits until it has cleaned up."""
        self.stop.set()
        self._thread.join()

    def result(self) -> T:
        """Waits for the end. An interruption stops the task, and goes on once that has cleaned up."""
        try:
            self._over.wait()
        finally:
            self.cancel()
        return self._outcome.result()

    async def result_async(self) -> T:
        """Lets the task clean up however often the wait is cancelled, as some frameworks do at every await."""
        ended = asyncio.wrap_future(self.ended)
        try:
            await asyncio.wait([ended])
        except asyncio.CancelledError:
            self.stop.set()
            while not ended.done():
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wait([ended])
            self._thread.join()
            raise
        return self.result()
