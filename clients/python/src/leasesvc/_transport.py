"""What a client's calls share: its servers, what is known of their health, and its key."""

import http.client
import math
import os
import ssl
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _timing as timing
from . import _wire as wire
from ._errors import invalid, unavailable
from ._http import Connections
from ._task import Stop, Stopped, Task

Key = str | Callable[[], str]

_NETWORK_ERRORS = (OSError, UnicodeError, http.client.HTTPException)


@dataclass
class Answer:
    reply: Any
    sent: timing.Instant
    """When the answered try left. A term's time counts from here."""
    left_open: int = 0
    """How many other tries were open when it came. The server may yet spend a commit on each."""


class Server:
    """The calls that wait on a server take turns to probe it, so more of them make no more probes."""

    def __init__(self, url: str, tls: ssl.SSLContext | None) -> None:
        self.url, self.connections = url, Connections(url, tls)
        # These are readings of the monotonic clock.
        self.heard_at = self.silent_at = self._next_probe = -math.inf

    def probe_if_due(self) -> Task[None] | None:
        now = time.monotonic()
        if now < self._next_probe:
            return None
        self._next_probe = now + timing.PROBE_LIMIT + timing.PROBE_EVERY
        return Task(self._probe)

    def _probe(self, stop: Stop) -> None:
        began = time.monotonic()
        try:
            self.connections.send(stop, wire.Request("GET", wire.Route("/healthz")), "", timing.PROBE_LIMIT)
            self.heard_at = time.monotonic()
        except TimeoutError:
            if self.heard_at < began:  # a server that answers other requests is only busy
                self.silent_at = time.monotonic()
        except _NETWORK_ERRORS:
            pass  # a server that refuses the connection may be draining
        except Stopped:
            self._next_probe = began  # another call takes over at once
            raise
        self._next_probe = time.monotonic() + timing.PROBE_EVERY


class Transport:
    """Threads share it without a lock: each field is replaced whole, and a stale one costs a try at most."""

    def __init__(
        self, urls: Sequence[str] | None, api_key: Key | None, retry_for: float, tls: ssl.SSLContext | None
    ) -> None:
        if urls is None:  # the environment's key is only for the environment's servers
            urls = os.environ.get("LEASESVC_URL", "").replace(",", " ").split()
            if not urls:
                raise invalid("urls", "were not given, and LEASESVC_URL is not set")
            api_key = _key_in_environment() if api_key is None else api_key
        if isinstance(urls, str) or not urls:
            raise invalid("urls", "must be a list of at least one server")
        self.retry_for = retry_for
        self.servers = [Server(wire.clean_url(url, number), tls) for number, url in enumerate(urls, 1)]
        self.current = self.servers[0]
        self.read_key = api_key if callable(api_key) else None
        self._key = None if callable(api_key) else wire.clean_key("" if api_key is None else api_key)
        self.key_has_worked = False

    def leave(self, server: Server) -> None:
        if self.current is server:
            self.current = self.servers[(self.servers.index(server) + 1) % len(self.servers)]

    def exchange(self, stop: Stop, server: Server, request: wire.Request) -> Answer:
        """Makes one try."""
        key, sent = self._current_key(stop), timing.Instant()
        try:
            response = server.connections.send(stop, request, key, request.wait + timing.ANSWER_LIMIT)
        except _NETWORK_ERRORS as error:
            raise unavailable(request.route.name, f"{server.url} could not be reached: {error!r}") from error
        server.heard_at = time.monotonic()
        if response.status == 401:
            if self.read_key and self._key == key:
                self._key = None
        elif response.status < 500:
            self.key_has_worked = True
        return Answer(wire.decode(request, response), sent)

    def _current_key(self, stop: Stop) -> str:
        key, read_key = self._key, self.read_key
        if key is None and read_key:
            reading = Task(lambda _: read_key())  # the call must be able to end though the function hangs
            stop.wait(reading)
            key = self._key = wire.clean_key(reading.result())
        return key or ""


def _key_in_environment() -> Key | None:
    if file := os.environ.get("LEASESVC_API_KEY_FILE"):
        return lambda: Path(file).read_text(encoding="utf-8")
    return os.environ.get("LEASESVC_API_KEY")
