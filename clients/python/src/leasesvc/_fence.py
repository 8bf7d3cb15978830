"""The client's side of `leasesvc fence-sql`, for psycopg 3, which it does not import."""

import contextlib
import inspect
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from . import _stored as stored
from ._errors import LeaseError, invalid
from ._keeper import Keeper
from ._work import awaited, check_work, finished

_Body = Callable[[Any, Any], Awaitable[Any]]

# SQLSTATEs.
_STALE, _CONFLICT, _EVICTED = "LF001", "LF003", "57P01"
_NEEDS_ADVANCE = ("LF002", "40001")  # advancing also settles whether a changed epoch is a later one
_NOT_INSTALLED = ("3F000", "42883")
_TRIES = 3
# The seconds that a pool has to give a connection for the look for a successor.
_ASK_LIMIT = 5

# The ids of the connections in use. Two threads' transactions on one would become savepoints of each other.
_in_use: dict[int, "Fence"] = {}


class Fence:
    """One fenced transaction. Its coroutines suspend only if `is_async` is set."""

    def __init__(self, keeper: Keeper, db: Any, work: Callable[[Any], Any], *, is_async: bool) -> None:
        check_work(work, is_async=is_async)
        self._is_pool = hasattr(db, "getconn") and hasattr(db, "connection")
        if not self._is_pool and not hasattr(db, "pgconn"):
            raise invalid("db", f"must be a connection or a pool of psycopg 3, not {type(db).__name__}")
        if inspect.iscoroutinefunction(db.getconn if self._is_pool else db.commit) != is_async:
            raise invalid("db", f"is a {type(db).__name__}: only the calls that end in _async take an async one")
        self._keeper, self._db, self._work, self._is_async = keeper, db, work, is_async
        self._lease = keeper.lease
        self._term = self._lease["name"], self._lease["epoch"]
        self._result: str | None = None

    async def transaction(self) -> Any:
        return await self._run(lambda conn, _: self._call_work(conn), "fence", self._term)

    async def finish(self) -> Any:
        lease = self._lease
        what = (*self._term, lease.get("tick"), lease.get("fingerprint", ""))

        async def body(conn: Any, text: str | None) -> Any:
            if text is None:
                value = await self._call_work(conn)
                if status := stored.failing_status(value):  # raised, since the work that called this may ignore it
                    raise self._error("rolled_back", f"Nothing was committed: the work returned the status {status}.")
                try:
                    text = stored.encode(value)
                except ValueError as error:
                    raise self._error("unstorable", f"The transaction was rolled back, since {error}") from None
                if not lease.get("triggered"):
                    await self._query(conn, "fence_finish", (*what, text, lease.get("retain_ms", 0)))
            self._result = text
            return stored.decode(text)

        if lease.get("triggered"):  # it has no tick, and is never repeated
            return await self._run(lambda conn, _: body(conn, None), "fence", self._term)
        if not (lease.get("once") or lease.get("tick")):
            raise invalid("finish", "needs a term with once or a tick: use transaction for any other")
        return await self._run(body, "fence_finished", what)

    async def _run(self, body: _Body, entry: str, args: tuple[object, ...]) -> Any:
        """Gives the body what the fence's function `entry` has returned."""
        conn = None
        try:
            async with self._connection() as conn:
                return await self._transact(conn, body, entry, args)
        except Exception as error:
            if conn and conn.closed and await self._was_evicted(error):
                raise self._stale() from error
            raise

    async def _transact(self, conn: Any, body: _Body, entry: str, args: tuple[object, ...]) -> Any:
        values = []
        async with contextlib.AsyncExitStack() as stack:
            values.append(await body(conn, await self._begin(stack, conn, entry, args)))
        if not values:  # psycopg swallows its own Rollback
            raise self._error("rolled_back", "The work rolled its transaction back.")
        self._keeper.committed = True
        if self._result is not None:
            self._keeper.result, self._keeper.settled = self._result, True
        return values[0]

    async def _begin(self, stack: contextlib.AsyncExitStack, conn: Any, entry: str, args: tuple[object, ...]) -> Any:
        """Gets a transaction inside the fence, and leaves its end to the stack."""
        for tries in itertools.count(1):
            try:
                if entry == "fence_finished" or tries > 1:  # a finish would most likely find the fence behind
                    await self._query_alone(conn, "fence_advance", (*self._term, 2000, self._lease.get("retain_ms", 0)))
                async with contextlib.AsyncExitStack() as attempt:
                    await self._enter(attempt, conn.transaction())
                    returned = await self._query(conn, entry, args)
                    stack.push_async_exit(attempt.pop_all())
                    return returned
            except Exception as error:
                if _state(error) not in _NEEDS_ADVANCE or tries == _TRIES:
                    self._explain(error)
                    raise

    async def _call_work(self, conn: Any) -> Any:
        with self._keeper.shielded(-1):
            value = await awaited(self._work(conn)) if self._is_async else finished(self._work(conn))
        # psycopg would let the commit of such a transaction pass in silence.
        if conn.info.transaction_status.name != "INTRANS":
            raise self._error("rolled_back", "The work returned, but its transaction had been aborted or ended.")
        return value

    @contextlib.asynccontextmanager
    async def _connection(self, **pool_options: float) -> AsyncIterator[Any]:
        conn = await self._do(self._db.getconn(**pool_options)) if self._is_pool else self._db
        # Cancelling a BEGIN would spoil the connection, and cancelling a COMMIT would hide its outcome.
        with self._keeper.shielded():
            try:
                busy = conn.info.transaction_status.name not in ("IDLE", "UNKNOWN")
                if busy or _in_use.setdefault(id(conn), self) is not self:
                    cause = "without autocommit, any statement begins one. Commit first, or pass a pool"
                    raise invalid("db", f"is already in a transaction: {cause}")
                yield conn
            finally:
                if _in_use.get(id(conn)) is self:
                    del _in_use[id(conn)]
                if self._is_pool:
                    await self._do(self._db.putconn(conn))

    async def _was_evicted(self, cause: Exception) -> bool:
        """Asks on another connection whether a successor has ended the session. With none, it goes by the error."""
        try:
            async with self._connection(timeout=_ASK_LIMIT) as conn:
                await self._query_alone(conn, "fence", self._term)
        except Exception as error:
            return _state(error) == _STALE or _state(cause) == _EVICTED
        return False

    async def _query(self, conn: Any, function: str, args: tuple[object, ...]) -> Any:
        """Calls one of the fence's functions, whatever the connection's row and cursor factories are."""
        async with contextlib.AsyncExitStack() as stack:
            cursor = await self._enter(stack, conn.cursor(row_factory=lambda _: tuple))
            is_raw = any("RawCursor" in kind.__name__ for kind in type(cursor).__mro__)
            call = f"leasesvc.{function}({', '.join(f'${n + 1}' if is_raw else '%s' for n in range(len(args)))})"
            if function == "fence_advance":
                return await self._do(cursor.execute(f"CALL {call}", args))
            await self._do(cursor.execute(f"SELECT {call}::text", args))
            return (await self._do(cursor.fetchone()))[0]

    async def _query_alone(self, conn: Any, function: str, args: tuple[object, ...]) -> None:
        """The same outside any transaction, which takes autocommit."""
        before = conn.autocommit
        await self._set_autocommit(conn, True)
        try:
            await self._query(conn, function, args)
        finally:
            if not conn.closed:
                await self._set_autocommit(conn, before)

    async def _set_autocommit(self, conn: Any, value: bool) -> None:
        await conn.set_autocommit(value) if self._is_async else setattr(conn, "autocommit", value)

    async def _do(self, result: Any) -> Any:
        return await result if self._is_async else result

    async def _enter(self, stack: contextlib.AsyncExitStack, manager: Any) -> Any:
        return await stack.enter_async_context(manager) if self._is_async else stack.enter_context(manager)

    def _explain(self, error: Exception) -> None:
        """Raises what an error from one of the fence's statements means, if it has a meaning."""
        if _state(error) == _STALE:
            raise self._stale() from error
        if _state(error) == _CONFLICT:
            raise self._error("conflict", "It was finished with another fingerprint.", reason="fingerprint") from error
        if _state(error) in _NOT_INSTALLED:
            detail = "The fence is not installed in this database, or not up to date: apply `leasesvc fence-sql`."
            raise self._error("no_fence", detail) from error

    def _stale(self) -> LeaseError:
        error = self._keeper.lost_error("A later term has begun, so the fence refused the transaction.", reason="stale")
        self._keeper.lose(error)
        return self._keeper.loss() or error

    def _error(self, code: str, detail: str, **problem: object) -> LeaseError:
        return LeaseError(detail, name=self._lease["name"], code=code, **problem)


def _state(error: Exception) -> str | None:
    return getattr(error, "sqlstate", None)
