"""Running work under a term: `with`, `async with`, the decorator, and the calls that take a function."""

import asyncio
import contextlib
import functools
import inspect
import math
import os
import re
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from ._acquire import Acquisition
from ._errors import LeaseError, NestedError, UnreleasedError, invalid, may_mend, report, warner, would_pass_for_refusal
from ._keeper import Keeper
from ._stored import failing_status
from ._task import Stop, Stopped, Task
from ._term import Term
from ._transport import Transport
from ._types import Options
from ._work import Canceller, awaited, check_work, finished, is_clean_exit

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_current: ContextVar[Term] = ContextVar("leasesvc.current_term")


def current_term() -> Term:
    """The term of the work or the decorated function that is running. It raises `LookupError` outside one."""
    return _current.get()


class Hold:
    """Holds a lease for a block, or for each call of a function. `Client.lease` makes one."""

    def __init__(
        self,
        transport: Transport,
        name: str,
        options: Options,
        *,
        leader: bool = False,
        may_exit: bool = True,
        stand_by: bool = False,
        renew_every: float = math.inf,
    ) -> None:
        self._transport, self._name, self._options = transport, name, options
        self._leader = leader  # being interrupted is how a leader steps down, and no failure
        self._may_exit = may_exit and not leader  # a leader's exit must not give way to a loss
        self._stand_by, self._renew_every = stand_by, renew_every
        self._unused = [True]  # popping is atomic, so two threads cannot both enter
        self._keeper: Keeper
        self._failure: str | None = None  # of work that has returned
        self._granted = self._entered = self._released = False

    def __enter__(self) -> Term:
        begin = functools.partial(self._begin, self._acquisition())
        try:
            Task.run(begin)
            return self._enter()
        except BaseException as error:
            if self._granted:
                with contextlib.suppress(LeaseError):
                    self._end(error).result()
            raise

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        try:
            self._exit(error)
        except BaseException:
            if not self._released:  # a signal came first. Should the release be under way, a repeat is harmless.
                with contextlib.suppress(LeaseError):
                    self._exit(error)
            raise

    def _exit(self, error: BaseException | None) -> None:
        if not self._keeper.forked():  # a child must not release its parent's term
            error = self._unless_clean_exit(error)
            with self._reporting(error):
                self._end(error).result()

    async def __aenter__(self) -> Term:
        begin = functools.partial(self._begin, self._acquisition())
        try:
            await Task(begin).result_async()
            self._canceller = Canceller(self._keeper)
            return self._enter()
        except BaseException as error:
            if self._granted:
                with contextlib.suppress(LeaseError):
                    await self._end(error).result_async()
            raise

    async def __aexit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if self._keeper.forked():
            return
        error = self._unless_clean_exit(error)
        # Our own cancellation becomes LostError. Somebody else's goes on.
        if self._canceller.take_back() and isinstance(error, asyncio.CancelledError):
            error = None
            self._keeper.settled = self._keeper.committed = False
        with self._reporting(error):
            await self._end(error).result_async()

    def __call__(self, function: F) -> F:
        check_work(function, is_async=True)
        if re.search(r"\{.*\}", self._name):
            raise invalid("name", "is not filled in from the arguments: use a with block and an f-string")

        @functools.wraps(function)
        def plain(*args: Any, **kwargs: Any) -> Any:
            return Hold(self._transport, self._name, self._options)._run(lambda _: function(*args, **kwargs))

        @functools.wraps(function)
        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            hold = Hold(self._transport, self._name, self._options)
            return await hold._run_async(lambda _: function(*args, **kwargs))

        return cast(F, coroutine if inspect.iscoroutinefunction(function) else plain)

    def _run(self, work: Callable[[Term], T]) -> T:
        with self as term, _as_current(term):
            return self._judged(finished(work(term)))

    async def _run_async(self, work: Callable[[Term], Awaitable[T]]) -> T:
        async with self as term:
            with _as_current(term):
                return self._judged(await awaited(work(term)))

    def _judged(self, value: T) -> T:
        """Where a success would keep the work from running again, a server's error is none."""
        if any(map(self._keeper.lease.get, ("once", "tick", "triggered"))) and (status := failing_status(value)):
            self._failure, self._keeper.settled = f"the work returned the status {status}", True
        return value

    def _run_until(self, stop: Stop, work: Callable[[Term], object], drain: float = 0) -> None:
        """Runs the work on a thread of its own, and tells it to stop `drain` seconds after `stop` is set."""

        def run(_: Stop) -> None:
            with contextlib.ExitStack() as stack:
                stack.push(self)
                with _as_current(term := self._enter()):
                    self._judged(finished(work(term)))

        self._begin(self._acquisition(), stop)
        working = Task(run)
        try:
            stop.wait(working)
        except Stopped:
            Stop().wait(working, timeout=min(drain, threading.TIMEOUT_MAX))
            self._keeper.dismiss()
            Stop().wait(working, timeout=self._keeper.lease["ttl_ms"] / 1000)
            if not self._keeper.ended:
                detail = "The work was told to stop, and has not returned."
                self._warn(LeaseError(detail, name=self._name, code="work_failed"))
        try:
            working.result()
        except LeaseError as error:
            if error is not self._keeper.dismissal:
                raise

    def _may_try_again(self, error: Exception) -> bool:
        """Reports whether a campaign goes on after this hold has raised the error."""
        if self._entered:
            return not self._keeper.forked() and self._keeper.loss() is not None
        return may_mend(error)

    def _acquisition(self) -> Acquisition:
        try:
            self._unused.pop()
        except IndexError:
            raise RuntimeError("call client.lease() again for each with block") from None
        options: Options = {**self._options}
        if options.get("holder") is None:
            options["holder"] = f"{socket.gethostname():.180}:{os.getpid()}"
        return Acquisition(self._transport, self._name, options, stand_by=self._stand_by)

    def _begin(self, acquisition: Acquisition, stop: Stop) -> None:
        """Renewals start at once, since a blocked event loop may be slow to hear of the grant."""
        self._keeper = Keeper(
            self._transport, acquisition.begin(stop), self._options.get("on_error"), self._renew_every
        )
        self._keeping = Task(self._keeper.keep)
        self._granted = True

    def _enter(self) -> Term:
        term = Term(self._keeper)
        term.check()
        self._entered = True
        return term

    def _unless_clean_exit(self, error: BaseException | None) -> BaseException | None:
        """Many jobs say that they have succeeded by `sys.exit(0)`."""
        return None if self._may_exit and is_clean_exit(error) else error

    def _end(self, error: BaseException | None) -> Task[None]:
        self._keeper.end()
        if error is None and not self._keeper.settled:
            error = self._keeper.dismissal
        failure = self._failure
        if isinstance(error, Exception) and error is not self._keeper.dismissal:
            failure = "the work raised an error"
        elif error is not None and (not self._leader or self._options.get("once")):
            failure = "the work was interrupted"  # with `once`, stepping down must not count as done

        def release(_: Stop) -> None:
            self._keeping.cancel()
            try:
                if self._entered:
                    self._keeper.release(failure)
                else:
                    self._keeper.hand_back()
            finally:
                self._released = True

        return Task(release)

    @contextlib.contextmanager
    def _reporting(self, error: BaseException | None) -> Iterator[None]:
        """The work's own error comes first, then a loss, then a failed release."""
        unreleased = None
        try:
            yield
        except LeaseError as fault:
            unreleased = fault
        if error is not None and error is not self._keeper.dismissal:
            if would_pass_for_refusal(error, self._name):
                raise NestedError(f"The work failed: {error}", name=self._name) from error
        elif problem := self._keeper.loss() or unreleased:
            if self._keeper.settled:
                self._warn(problem)
            elif self._keeper.loss() and self._keeper.committed and error is None and not self._leader:
                # A caller that saw a LostError would repeat what has been committed.
                detail = "The work has returned and its transactions have committed, but the lease was lost meanwhile."
                raise UnreleasedError(detail, name=self._name, reason="committed") from problem
            else:
                raise problem

    def _warn(self, error: LeaseError) -> None:
        report(self._options.get("on_error") or warner(self._name), error)


@contextlib.contextmanager
def _as_current(term: Term) -> Iterator[None]:
    token = _current.set(term)
    try:
        yield
    finally:
        _current.reset(token)
