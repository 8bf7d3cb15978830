from __future__ import annotations

import asyncio
import builtins
import contextlib
import functools
import itertools
import math
import secrets
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from . import _timing as timing
from . import _wire as wire
from ._acquire import Acquisition
from ._call import Call
from ._errors import LeaseError, LostError, error_for, invalid, logger, report, warner
from ._every import Job
from ._hold import Hold
from ._once import Once
from ._share import Member
from ._task import Stop, Task
from ._term import Term
from ._transport import Key, Transport
from ._types import Duration, EndedTerm, Grant, Lease, Options, Output, Page, ShareOptions
from ._work import check_work, on_this_loop, run_plainly

if TYPE_CHECKING:
    from uuid import UUID

    from typing_extensions import Unpack

T = TypeVar("T")


class Client:
    """Talks to leasesvc. It runs nothing between calls, and can be shared by threads and kept across a fork.

    `urls` are servers that share one database. Without them it reads LEASESVC_URL, and LEASESVC_API_KEY_FILE or
    LEASESVC_API_KEY. If `api_key` is a function, it is called for the first request and again after a server
    refuses the key. `retry_for` is how long a call outlasts an outage.
    The variables HTTPS_PROXY, HTTP_PROXY and NO_PROXY are read when the client is made. NO_PROXY takes hosts,
    domains and networks.

    A call has two threads, and one more for each further try or probe. Only one that is still connecting or reading
    the key outlives the call, and that sends no request. `gevent.Timeout` and `kill` are interruptions like any other.
    """

    def __init__(
        self,
        urls: Sequence[str] | None = None,
        *,
        api_key: Key | None = None,
        retry_for: Duration = 10,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._transport = Transport(urls, api_key, timing.seconds("retry_for", retry_for), tls)

    def lease(self, name: str, **options: Unpack[Options]) -> Hold:
        """Holds the lease for a `with` or `async with` block, or for each call of the function that it decorates.

        It renews the lease meanwhile, and releases it with the outcome.
        `HeldError`, `TickTakenError` and `DoneError` are refusals.
        """
        return Hold(self._transport, name, options)

    def once(self, scope: str, id: str | int | UUID, work: Callable[[Term], T], **options: Unpack[Options]) -> T:
        """Calls the work for the lease SCOPE/ID until that succeeds, and gives every caller its value, through JSON.

        Work that raises has failed, and so has work that returns a response with a status from 500 to 599.
        A caller that finds the work running gets `HeldError`, or with `wait`, its value.
        """
        return cast(T, run_plainly(Once(self._transport, scope, id, work, options, is_async=False).run()))

    async def once_async(
        self, scope: str, id: str | int | UUID, work: Callable[[Term], Awaitable[T]], **options: Unpack[Options]
    ) -> T:
        return cast(T, await Once(self._transport, scope, id, work, options, is_async=True).run())

    def campaign(self, name: str, work: Callable[[Term], T], **options: Unpack[Options]) -> T:
        """Runs the work as the leader. It waits for ever, through outages, and queues again after a loss.

        It ends when the work does without a loss, or on a refusal that waiting cannot mend.
        A leader steps down by `sys.exit` or `KeyboardInterrupt`, which is no failure, except with `once`.
        """
        return cast(T, run_plainly(self._campaign(name, work, options, is_async=False)))

    async def campaign_async(self, name: str, work: Callable[[Term], Awaitable[T]], **options: Unpack[Options]) -> T:
        """Cancelling it is how a leader steps down."""
        with _logging_its_end("campaign", name):
            return cast(T, await self._campaign(name, work, options, is_async=True))

    async def _campaign(self, name: str, work: Callable[[Term], Any], options: Options, *, is_async: bool) -> Any:
        check_work(work, is_async=is_async)
        if options.get("tick") or options.get("schedule"):
            raise invalid("tick", "and schedule are for lease and every: a campaign would take a lost tick for a skip")
        options = {**options, "on_error": options.get("on_error") or warner(name), "wait": math.inf}
        for setbacks in itertools.count(1):
            hold = Hold(self._transport, name, options, leader=True)
            try:
                return await hold._run_async(work) if is_async else hold._run(work)
            except Exception as error:
                if not hold._may_try_again(error):
                    raise
                report(options["on_error"], error)
            pause = timing.backoff(setbacks)
            await asyncio.sleep(pause) if is_async else Stop().sleep(pause)

    def every(
        self,
        name: str,
        work: Callable[[Term], object],
        *,
        catch_up: Duration | None = None,
        drain: Duration = 20,
        **options: Unpack[Options],
    ) -> None:
        """Calls the work at each tick of `schedule`, on one of the replicas that call this, and goes on after errors.

        A tick that none could start on time starts up to `catch_up` late, by default an hour. The work has a thread of
        its own. When this call is interrupted, running work has `drain` to finish before it is told to stop.
        While the lease is held, a replica queues for `wait`, and then asks again what is due.
        """
        check_work(work, is_async=False)
        Task.run(Job(self._transport, name, work, options, catch_up, drain).run)

    async def every_async(
        self,
        name: str,
        work: Callable[[Term], Awaitable[object]],
        *,
        catch_up: Duration | None = None,
        drain: Duration = 20,
        **options: Unpack[Options],
    ) -> None:
        with _logging_its_end("every", name):
            await Task(Job(self._transport, name, on_this_loop(work), options, catch_up, drain).run).result_async()

    def share(self, name: str, slots: int, work: Callable[[Term], object], **options: Unpack[ShareOptions]) -> None:
        """Divides the slots evenly among all who call this, and calls the work on a thread for each that it gets.

        The work should go on until `term.lost` is set, which is also how a slot is handed to another member.
        """
        check_work(work, is_async=False)
        Task.run(Member(self._transport, name, slots, work, options).run)

    async def share_async(
        self, name: str, slots: int, work: Callable[[Term], Awaitable[object]], **options: Unpack[ShareOptions]
    ) -> None:
        with _logging_its_end("share", name):
            await Task(Member(self._transport, name, slots, on_this_loop(work), options).run).result_async()

    def observe(self, name: str, on_error: Callable[[Exception], object] | None = None) -> Iterator[Lease]:
        """Yields the lease once it exists, and whenever its epoch, state or value has changed. It outlasts outages."""
        last = None
        while True:
            yield (last := Task(functools.partial(self._next_change, name, last, on_error)).result())

    async def observe_async(
        self, name: str, on_error: Callable[[Exception], object] | None = None
    ) -> AsyncIterator[Lease]:
        last = None
        while True:
            yield (last := await Task(functools.partial(self._next_change, name, last, on_error)).result_async())

    def _next_change(
        self, name: str, last: Lease | None, on_error: Callable[[Exception], object] | None, stop: Stop
    ) -> Lease:
        cursor, idle = last["cursor"] if last else "", itertools.count(1)
        answered = last is not None

        def build(tries: int) -> wire.Request:
            wait = timing.longest_wait(answered, tries)
            return wire.get(wire.about(name), {"wait": wait, "cursor": cursor or None}, wire.is_lease(name), wait)

        while True:
            asked = timing.Instant()
            try:
                lease: Lease = Call(self._transport, build, retry_for=math.inf, on_error=on_error).run(stop).reply
                if lease["cursor"] != cursor:
                    return lease
            except LeaseError as error:
                if error.code != "not_found":
                    raise
                # The lease is unknown or was forgotten. That is news only if it was held.
                if last and last["state"] != "free":
                    return {"name": name, "state": "free", "epoch": last["epoch"], "cursor": ""}
                cursor = ""
            answered = True
            if asked.age() < timing.FIRST_WAIT:
                stop.sleep(timing.backoff(next(idle)))

    def acquire(self, name: str, *, secret: str | None = None, **options: Unpack[Options]) -> Grant:
        """Begins a term, and leaves renewing and releasing to the caller. Most programs want `lease`."""
        acquisition = Acquisition(self._transport, name, options)
        if secret is not None:
            return Grant(Task.run(lambda stop: acquisition.acquire(stop, secret)).reply)
        try:
            return Grant(Task.run(lambda stop: acquisition.with_new_secret(stop, acquisition.acquire)).reply)
        except BaseException:
            acquisition.hand_back()
            raise

    def renew(
        self,
        name: str,
        secret: str,
        *,
        epoch: int | None = None,
        ttl: Duration | None = None,
        value: str | None = None,
        checkpoint: str | None = None,
    ) -> Grant:
        """Extends a term. It raises `LostError` if the term is revoked or over."""
        fields = {"epoch": epoch, "ttl": ttl, "value": value, "checkpoint": checkpoint}
        # A sequence keeps a delayed try from undoing a later change. The server refuses one that is too low and names
        # the term's, so a term may pass between processes.
        sequence = None if (ttl, value, checkpoint) == (None, None, None) else int(time.time() * 1000)
        while True:
            try:
                return Grant(self._call(wire.renewal(name, secret, {**fields, "sequence": sequence})))
            except LeaseError as error:
                reached = error.lease.get("sequence", 0) if error.lease and error.reason == "superseded" else 0
                if not sequence or reached < sequence:
                    raise
                sequence = reached + 1

    def release(
        self,
        name: str,
        secret: str,
        *,
        epoch: int | None = None,
        exit_code: int | None = None,
        note: str | None = None,
        checkpoint: str | None = None,
        result: str | None = None,
        unstarted: bool | None = None,
    ) -> Lease:
        """Ends a term, or leaves the queue. Repeating it is harmless. A term with `once` must say how it ended."""
        how = {"exit_code": exit_code, "result": result, "unstarted": unstarted}
        fields = {**how, "epoch": epoch, "note": note, "checkpoint": checkpoint}
        return cast(Lease, self._call(wire.release(name, secret, fields)))

    def batch(self, entries: Sequence[Mapping[str, object]]) -> builtins.list[Grant | Lease | LeaseError]:
        """Makes up to 1,000 requests in one. Each has an `op`, a `name` and that route's fields, and gets a result."""
        requests = [wire.encode(entry) for entry in entries]
        for entry, fields in zip(entries, requests, strict=True):
            if entry.get("op") == "acquire":
                wire.refuse_blanks(entry)
                fields.setdefault("secret", secrets.token_urlsafe(24))
        request = wire.post(
            wire.Route("/batch"), {"requests": requests}, lambda reply: len(reply.get("results", ())) == len(requests)
        )
        return [
            error_for({**result, "name": str(entry.get("name"))})
            if "code" in result
            else (Grant(result) if "secret" in result else result)
            for entry, result in zip(requests, self._call(request)["results"], strict=True)
        ]

    def get(self, name: str) -> Lease:
        return cast(Lease, self._call(wire.get(wire.about(name), {}, wire.is_lease(name))))

    def check(self, name: str, *, epoch: int | None = None, holder: str | None = None) -> Lease:
        """Raises `LostError` unless that term, or that holder, has the lease unrevoked."""
        request = wire.get(wire.about(name, "/check"), {"epoch": epoch, "holder": holder}, wire.is_lease(name))
        return cast(Lease, self._call(request))

    def list(
        self,
        *,
        prefix: str | None = None,
        state: str | None = None,
        attention: bool | None = None,
        after: str | None = None,
        limit: int | None = None,
    ) -> Page:
        """Returns one page of leases, by name."""
        fields = {"prefix": prefix, "state": state, "attention": attention, "after": after, "limit": limit}
        return cast(Page, self._call(wire.get(wire.Route("/leases"), fields, lambda page: "leases" in page)))

    def history(self, name: str, *, limit: int | None = None) -> builtins.list[EndedTerm]:
        """Returns ended terms, newest first."""
        request = wire.get(wire.about(name, "/history"), {"limit": limit}, lambda reply: "terms" in reply)
        return list(self._call(request)["terms"])

    def revoke(
        self, name: str, *, epoch: int, reason: str | None = None, force: bool | None = None, to: str | None = None
    ) -> Lease:
        """Makes a term's holder stop. `to` hands the lease to the candidate with that holder."""
        try:
            return self._change(name, "/revoke", {"epoch": epoch, "reason": reason, "force": force, "to": to})
        except LostError as error:
            if error.reason == "revoked" and error.lease and not to:
                return error.lease  # an earlier try may have done it, and lost its reply
            raise

    def forget(self, name: str) -> None:
        """Hides a free lease, and drops its history and schedule."""
        self._call(wire.Request("DELETE", wire.about(name)))

    def expect(
        self,
        name: str,
        *,
        schedule: str | None = None,
        timezone: str | None = None,
        held: bool | None = None,
        late: Duration | None = None,
        failures: int | None = None,
        group: str | None = None,
        none: bool | None = None,
    ) -> Lease:
        """Declares a job, or a lease that must always be held."""
        what = {"schedule": schedule, "timezone": timezone, "held": held, "none": none}
        return self._change(name, "/expect", {**what, "late": late, "failures": failures, "group": group})

    def pause(self, name: str, *, for_: Duration | None = None, reason: str | None = None) -> Lease:
        """Keeps terms from beginning. A running one goes on."""
        return self._change(name, "/pause", {"for": for_, "reason": reason})

    def resume(self, name: str) -> Lease:
        return self._change(name, "/resume", {})

    def retry(self, name: str, *, epoch: int) -> Lease:
        """Gives the latest tick one more attempt. The epoch is the lease's latest."""
        return self._change(name, "/retry", {"epoch": epoch})

    def trigger(self, name: str, *, epoch: int | None = None) -> Lease:
        """Has one live host run the job now. With the lease's latest epoch, a repeat never adds a second run."""
        return self._change(name, "/trigger", {"epoch": epoch})

    def save_output(self, name: str, secret: str, text: str) -> None:
        """Keeps the last 16 KiB of what a term's job printed."""
        output = text[-16 * 1024 :]
        fields = {"secret": secret, "output": output, "truncated": output != text}
        self._call(wire.post(wire.about(name, "/output"), fields))

    def output(self, name: str, *, epoch: int | None = None) -> Output:
        request = wire.get(wire.about(name, "/output"), {"epoch": epoch}, lambda reply: "output" in reply)
        return cast(Output, self._call(request))

    def sweep(self) -> None:
        """Has a server send due alerts and prune, on a platform that gives it no time between requests."""
        self._call(wire.post(wire.Route("/sweep"), {}))

    def _change(self, name: str, route: str, fields: Mapping[str, object]) -> Lease:
        return cast(Lease, self._call(wire.post(wire.about(name, route), fields, wire.is_lease(name))))

    def _call(self, request: wire.Request) -> Any:
        return Task.run(Call(self._transport, request).run).reply


@contextlib.contextmanager
def _logging_its_end(call: str, name: str) -> Iterator[None]:
    """Nobody may be awaiting a task that was meant to run for ever."""
    try:
        yield
    except Exception:
        logger.exception("%s of %r has ended with an error", call, name)
        raise
