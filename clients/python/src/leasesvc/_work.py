"""The user's functions: telling work that has run from work that has not, and stopping async work."""

import asyncio
import concurrent.futures
import inspect
import itertools
import signal
import sys
import traceback
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ._keeper import Keeper

if TYPE_CHECKING:
    from ._term import Term

T = TypeVar("T")


def check_work(work: object, *, is_async: bool) -> None:
    if not callable(work):
        raise TypeError(f"the work must be a function, not {type(work).__name__}")
    if inspect.isgeneratorfunction(work) or inspect.isasyncgenfunction(work):
        raise TypeError("a generator would run after its lease was released: use a with block inside it")
    if inspect.iscoroutinefunction(work) and not is_async:
        raise TypeError("the work is async, so use the form of this call that ends in _async")


def finished(result: T) -> T:
    """Refuses the result of work that has only been set up, and would run after the release."""
    lazy = inspect.isawaitable(result) or inspect.isgenerator(result) or inspect.isasyncgen(result)
    if lazy or isinstance(result, map | filter | concurrent.futures.Future):
        if inspect.iscoroutine(result):
            result.close()
        advice = "have it run to its end, and give async work to a call that ends in _async"
        raise TypeError(f"the work returned a {type(result).__name__}: {advice}")
    return result


async def awaited(result: Awaitable[T]) -> T:
    """A plain function that was given to an async call has done its work, which must not count as a failure."""
    return finished(await result if inspect.isawaitable(result) else cast(T, result))


def run_plainly(steps: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends, with no event loop. So plain and async calls can be written once."""
    try:
        steps.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise AssertionError("a plain call has suspended")


def is_clean_exit(error: BaseException | None) -> bool:
    """Reports whether the work itself called `sys.exit(0)`. Where a signal handler might have, the answer is no."""
    if not isinstance(error, SystemExit) or error.code not in (0, None) or "gevent" in sys.modules:
        return False
    handlers = map(signal.getsignal, signal.valid_signals())
    if any(callable(handler) and handler is not signal.default_int_handler for handler in handlers):
        return False
    # A handler that has removed itself still shows, since it was given the frame that it interrupted.
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    for interrupted, frame in itertools.pairwise(frames):
        values = [*frame.f_locals.values()]
        values += [item for value in values if type(value) is tuple for item in value]
        if any(value is interrupted for value in values):
            return False
    return True


class Canceller:
    """Cancels the current task when its work must stop."""

    def __init__(self, keeper: Keeper) -> None:
        loop = asyncio.get_running_loop()
        self._keeper, self._task, self._cancelled = keeper, cast("asyncio.Task[Any]", asyncio.current_task()), False
        keeper.on_stop.append(lambda: loop.call_soon_threadsafe(self._cancel))

    def _cancel(self) -> None:
        if not (self._cancelled or self._keeper.ended or self._keeper.shields or self._task.done()):
            self._cancelled = self._task.cancel()

    def take_back(self) -> bool:
        """Reports whether this alone has cancelled the task. Python 3.10 keeps no count of cancellations."""
        if sys.version_info >= (3, 11):
            return self._cancelled and self._task.uncancel() == 0
        return self._cancelled


def on_this_loop(work: Callable[["Term"], Awaitable[object]]) -> Callable[["Term"], object]:
    """Returns plain work for the client's threads, which runs the async work as a task and returns its value."""
    check_work(work, is_async=True)
    loop = asyncio.get_running_loop()

    async def run(term: "Term") -> object:
        Canceller(term._keeper)
        term.check()
        try:
            return await awaited(work(term))
        except asyncio.CancelledError:
            term.check()
            raise

    return lambda term: asyncio.run_coroutine_threadsafe(run(term), loop).result()
