"""Connections to one server, through `http.client`, which follows no redirect."""

import base64
import contextlib
import http.client
import ipaddress
import os
import selectors
import socket
import ssl
import string
import weakref
from collections import deque
from dataclasses import dataclass
from urllib.parse import SplitResult, quote, unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from . import _timing as timing
from ._errors import invalid
from ._task import Stop, Stopped, Task
from ._wire import Request, Response

# This leaves room for a thousand leases with the largest values.
_MAX_REPLY = 64 << 20
_MAX_IDLE = 16


@dataclass
class _Idle:
    connection: http.client.HTTPConnection
    since: timing.Instant
    pid: int

    def usable(self) -> bool:
        """A forked child must leave its parent's connection alone. A readable one was closed by the server."""
        if self.pid != os.getpid() or self.since.age() > timing.IDLE_LIMIT:
            return False
        with selectors.DefaultSelector() as selector:
            selector.register(self.connection.sock, selectors.EVENT_READ)
            return not selector.select(0)


class Connections:
    """Threads share it without a lock, since a fork could copy one that is held."""

    def __init__(self, url: str, tls: ssl.SSLContext | None) -> None:
        self._to = to = urlsplit(url)
        self._tls = (tls or ssl.create_default_context()) if to.scheme == "https" else None
        self._proxy = _proxy_for(to)
        self._prefix = quote(to.path, safe=string.punctuation)
        self._headers = {"User-Agent": "leasesvc-python", "Content-Type": "application/json"}
        if self._proxy and not self._tls:  # without a tunnel, each request is addressed to the proxy
            self._prefix = f"http://{to.netloc}{self._prefix}"
            self._headers |= _credentials(self._proxy)
        self._idle: deque[_Idle] = deque()
        weakref.finalize(self, _close_all, self._idle)

    def close_idle(self) -> None:
        _close_all(self._idle)

    def send(self, stop: Stop, request: Request, key: str, timeout: float) -> Response:
        """Raises `TimeoutError` if any one step takes longer than the timeout."""
        headers = self._headers | ({"Authorization": f"Bearer {key}"} if key else {})
        connection = self._take_idle() or self._connect(stop, timeout)
        try:
            connection.sock.settimeout(timeout)
            # Another thread can safely shut down a duplicate, which has no TLS state and is not closed under it.
            with (
                socket.fromfd(connection.sock.fileno(), connection.sock.family, socket.SOCK_STREAM) as duplicate,
                stop.by_calling(lambda: _shut_down(duplicate)),
            ):
                with contextlib.suppress(ConnectionError):  # a server may refuse a body before it has read it all
                    connection.request(request.method, self._prefix + request.route.path, request.body or None, headers)
                with connection.getresponse() as reply:
                    response = Response(reply.status, reply.headers, reply.read(_MAX_REPLY))
                    reusable = reply.isclosed() and not reply.will_close
        except BaseException:
            connection.close()
            raise
        if reusable and len(self._idle) < _MAX_IDLE:
            self._idle.append(_Idle(connection, timing.Instant(), os.getpid()))
        else:
            connection.close()
        return response

    def _take_idle(self) -> http.client.HTTPConnection | None:
        with contextlib.suppress(IndexError):
            while not (idle := self._idle.pop()).usable():
                idle.connection.close()
            return idle.connection
        return None

    def _connect(self, stop: Stop, timeout: float) -> http.client.HTTPConnection:
        """Nothing can interrupt a look-up or a handshake, so a task that is stopped leaves them to end alone."""
        host, port = _address(self._proxy or self._to)
        connection: http.client.HTTPConnection
        if self._tls:
            connection = http.client.HTTPSConnection(host, port, timeout=timeout, context=self._tls)
            if self._proxy:
                connection.set_tunnel(*_address(self._to), _credentials(self._proxy))
        else:
            connection = http.client.HTTPConnection(host, port, timeout=timeout)
        connecting = Task(lambda _: connection.connect())
        try:
            stop.wait(connecting, timeout=timeout)
            if not connecting.ended.done():
                raise TimeoutError
            connecting.result()
        except (Exception, Stopped):
            connecting.ended.add_done_callback(lambda _: connection.close())
            raise
        return connection


def _close_all(idle: deque[_Idle]) -> None:
    with contextlib.suppress(IndexError):
        while True:
            idle.pop().connection.close()


def _shut_down(sock: socket.socket) -> None:
    with contextlib.suppress(OSError):  # the peer has gone already
        sock.shutdown(socket.SHUT_RDWR)


def _address(url: SplitResult) -> tuple[str, int]:
    return url.hostname or "", url.port or (443 if url.scheme == "https" else 80)


def _proxy_for(to: SplitResult) -> SplitResult | None:
    """Reads only the environment, since asking macOS for its settings can crash a forked process."""
    settings = getproxies_environment()
    url = settings.get(to.scheme)
    if not url or proxy_bypass_environment(to.netloc, settings) or _in_any_network(to, settings.get("no", "")):
        return None
    with contextlib.suppress(ValueError):
        proxy = urlsplit(url if "://" in url else f"http://{url}")
        if proxy.scheme == "http" and all(_address(proxy)):
            return proxy
    # The text is not repeated, since it may hold a password.
    raise invalid(f"{to.scheme.upper()}_PROXY", "must have the form http://[user:password@]host[:port]")


def _in_any_network(to: SplitResult, no_proxy: str) -> bool:
    """Reads the entries of NO_PROXY that urllib does not, such as 10.0.0.0/8."""
    for entry in no_proxy.split(","):
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(to.hostname or "") in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    return False


def _credentials(proxy: SplitResult) -> dict[str, str]:
    if not proxy.username:
        return {}
    pair = unquote(f"{proxy.username}:{proxy.password or ''}")
    return {"Proxy-Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
