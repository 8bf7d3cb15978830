"""Doing a thing once, and giving every caller its value."""

import contextlib
from collections.abc import Callable
from typing import Any
from uuid import UUID

from . import _stored as stored
from ._errors import DoneError, LeaseError, invalid
from ._hold import Hold
from ._term import Term
from ._transport import Transport
from ._types import Options
from ._wire import TEXT_LIMITS
from ._work import awaited, check_work, finished


class Once:
    def __init__(
        self,
        transport: Transport,
        scope: str,
        id: object,
        work: Callable[[Term], Any],
        options: Options,
        *,
        is_async: bool,
    ) -> None:
        check_work(work, is_async=is_async)
        if isinstance(id, int | UUID) and not isinstance(id, bool):
            id = str(int(id) if isinstance(id, int) else id)
        if not isinstance(scope, str) or not scope.strip():
            raise invalid("scope", f"must be text that is not empty, but is {scope!r:.50}")
        if not isinstance(id, str) or not id.strip():
            what = repr(id) if not id else f"a {type(id).__name__}"
            raise invalid("id", f"must be text that is not empty, an int or a UUID, but is {what}")
        self._name, self._work, self._is_async = scope + "/" + id, work, is_async
        self._hold = Hold(transport, self._name, {**options, "once": True}, may_exit=False)
        self._unstorable: ValueError | None = None

    async def run(self) -> Any:
        async def async_work(term: Term) -> Any:
            return self._settle(term, await awaited(self._work(term)))

        try:
            if self._is_async:
                value = await self._hold._run_async(async_work)
            else:
                value = self._hold._run(lambda term: self._settle(term, finished(self._work(term))))
        except DoneError as done:
            with contextlib.suppress(ValueError):  # whoever released it may have left other text than JSON
                if done.result is not None:
                    return stored.decode(done.result)
            raise
        if self._unstorable:
            raise LeaseError(f"The work is done, but {self._unstorable}", name=self._name, code="unstorable")
        return value

    def _settle(self, term: Term, value: object) -> Any:
        """Chooses the release for work that has returned, and gives its value as later callers will get it."""
        keeper = term._keeper
        keeper.settled = True
        if stored.failing_status(value):
            return value
        try:
            text = stored.encode(value)
            if (size := len(text.encode())) > TEXT_LIMITS["result"]:
                raise ValueError(f"its value has {size} bytes of JSON, and the limit is {TEXT_LIMITS['result']}")
        except ValueError as error:
            keeper.result, self._unstorable = None, error
            return term.set_result(note="its value could not be stored")
        keeper.result = text
        return stored.decode(text)
