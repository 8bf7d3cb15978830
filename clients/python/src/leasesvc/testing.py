"""Helps to test code that uses leasesvc. The errors need no help: `leasesvc.HeldError()` makes one."""

import contextlib
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from ._keeper import Keeper
from ._task import Stop
from ._term import Term
from ._timing import Instant
from ._transport import Answer, Transport

__all__ = ["FakeTerm", "serve"]

_START_LIMIT = 30


class _Offline(Keeper):
    def renew(self, stop: Stop, fields: dict[str, object], **how: Any) -> None:
        cast(dict[str, object], self.lease).update(fields)


class FakeTerm(Term):
    """A term with no server, to pass to work. The keywords are members of its lease, such as `slot` or `tick`.

    What the work saves or publishes shows in `checkpoint` and `lease`.
    """

    def __init__(self, name: str = "test", **lease: object) -> None:
        grant = {"name": name, "state": "held", "epoch": 1, "cursor": "", "ttl_ms": 3_600_000, "secret": "", **lease}
        super().__init__(_Offline(cast(Transport, None), Answer(grant, Instant()), None))

    def lose(self) -> None:
        """Sets `lost`, and makes `check`, `save` and `publish` raise `LostError`."""
        self._keeper.over = True
        self._keeper.lose(self._keeper.lost_error("The test has ended the term."))


@contextlib.contextmanager
def serve(binary: str | os.PathLike[str] = "leasesvc") -> Iterator[str]:
    """Runs the real server on loopback and a temporary file, for a `with` block, and gives its URL."""
    # A developer's own settings must not reach it.
    env = {key: value for key, value in os.environ.items() if not key.startswith("LEASESVC_")}
    with tempfile.TemporaryDirectory(prefix="leasesvc-") as folder:
        log = Path(folder, "log")
        command = [os.fspath(binary), "serve", "--listen", "127.0.0.1:0", "--database", f"sqlite:{folder}/db"]
        with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output, env=env) as server:
            try:
                began = Instant()
                while not (found := re.search(r"msg=listening url=(\S+)\s", log.read_text("utf-8", "replace"))):
                    if server.poll() is not None or began.age() > _START_LIMIT:
                        raise RuntimeError(f"leasesvc did not start:\n{log.read_text('utf-8', 'replace')}")
                    time.sleep(0.01)
                yield found[1]
            finally:
                server.kill()
