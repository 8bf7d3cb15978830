"""Requests, and the replies that are believed."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from email.message import Message
from typing import Any
from urllib.parse import quote, urlencode

from ._errors import LeaseError, error_for, invalid, unavailable
from ._timing import seconds

Accept = Callable[[dict[str, Any]], bool]

_DURATIONS = {"ttl", "wait", "retain", "min_hold", "lock_delay", "confirm_within", "asked_ago"}
_DURATIONS |= {"late", "for", "catch_up"}
TEXT_LIMITS = {"value": 4096, "checkpoint": 4096, "note": 1024, "reason": 1024, "result": 16384}
NOT_TEXT = re.compile(r"(?![\t\n\r])[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffd]")


@dataclass
class Route:
    path: str
    name: str | None = None
    """The lease that it is about, for the text of errors."""


@dataclass
class Request:
    method: str
    route: Route
    body: bytes = b""
    accept: Accept | None = None
    """Tells leasesvc's answer from a proxy's. Without it, the answer is a 204."""
    wait: float = 0
    """How long the server may keep the request before it must answer."""


@dataclass
class Response:
    status: int
    headers: Message
    body: bytes


def encode(options: Mapping[str, object]) -> dict[str, object]:
    """Turns options into the server's fields."""
    fields = {key: value for key, value in options.items() if value is not None}
    for key, value in fields.items():
        if key in _DURATIONS:
            fields[key] = f"{seconds(key, value):.3f}s"
        elif key in TEXT_LIMITS:
            fields[key] = clean_text(key, value)
        elif key == "fingerprint":
            if not isinstance(value, str | bytes | bytearray | memoryview):
                raise invalid(key, f"must be str or bytes, such as the request's body, not {type(value).__name__}")
            content = value.encode(errors="surrogatepass") if isinstance(value, str) else value
            fields[key] = hashlib.sha256(content).hexdigest()
        elif isinstance(value, datetime):
            if value.utcoffset() is None:
                raise invalid(key, "needs a time zone, or each host could mean another time")
            fields[key] = value.isoformat()
        elif not isinstance(value, str | int | float | list):
            raise invalid(key, f"cannot be of type {type(value).__name__}")
    return fields


def refuse_blanks(options: Mapping[str, object]) -> None:
    """A value that has gone missing must not pass for an option left out, if the option keeps work from repeating."""
    for key in ("tick", "schedule", "once", "fingerprint"):
        if key in ("tick", "schedule"):
            blank = not (options.get("tick") or options.get("schedule"))
        else:
            blank = options.get(key) is None
        if key in options and blank:
            raise invalid(key, f"is {options[key]!r}, which would let a duplicate through: give it, or leave it out")


def about(name: str, action: str = "") -> Route:
    # A URL reads "." and ".." as steps in the path, even when they are escaped.
    if not isinstance(name, str) or name in ("", ".", ".."):
        raise invalid("name", 'must be 1 to 200 bytes of printable text, and not "." or ".."')
    return Route(f"/leases/{quote(name, safe='', errors='surrogatepass')}{action}", name)


def get(route: Route, options: Mapping[str, object], accept: Accept, wait: float = 0) -> Request:
    query = urlencode({k: json.dumps(v) if isinstance(v, bool) else v for k, v in encode(options).items()})
    return Request("GET", Route(f"{route.path}?{query}", route.name) if query else route, accept=accept, wait=wait)


def post(route: Route, options: Mapping[str, object], accept: Accept | None = None, wait: float = 0) -> Request:
    body = json.dumps(encode(options), ensure_ascii=False).encode(errors="backslashreplace")
    return Request("POST", route, body, accept, wait)


def is_lease(name: str) -> Accept:
    return lambda lease: lease.get("name") == name and "cursor" in lease


def _is_or_is_slot_of(name: str) -> Accept:
    return lambda lease: is_lease(name)(lease) or is_lease(f"{name}:slot-{lease.get('slot')}")(lease)


def is_grant(name: str, secret: str) -> Accept:
    return lambda grant: (
        _is_or_is_slot_of(name)(grant)
        and (grant.get("state"), grant.get("secret")) == ("held", secret)
        and grant.keys() >= {"epoch", "ttl_ms"}
    )


def renewal(name: str, secret: str, options: Mapping[str, object]) -> Request:
    return post(about(name, "/renew"), {**options, "secret": secret}, is_grant(name, secret))


def release(name: str, secret: str, options: Mapping[str, object]) -> Request:
    return post(about(name, "/release"), {**options, "secret": secret}, _is_or_is_slot_of(name))


def decode(request: Request, response: Response) -> Any:
    """Believes only what leasesvc itself would say. A proxy's 200 is no grant, and its 409 no refusal."""
    status, name = response.status, request.route.name
    if status == 204 and not request.accept:
        return None
    try:
        reply = dict(json.loads(response.body))
    except (ValueError, TypeError):
        reply = {}
    if status == 200 and request.accept and request.accept(reply):
        return reply
    is_problem = response.headers.get_content_type() == "application/problem+json" and status >= 400
    if not is_problem or reply.get("status") != status or not reply.keys() >= {"code", "detail"}:
        raise unavailable(name, f"the reply (HTTP {status}) is not from leasesvc: check the URL and any proxy")
    if status == 405 or (status == 404 and reply["detail"].startswith("No such route")):
        causes = "The URL is wrong, or a proxy decoded the %2F in the name."
        raise LeaseError(f"The server does not know this route. {causes}", name=name, code="unsupported", status=status)
    retry_after = response.headers.get("Retry-After", "")
    raise error_for({**reply, "name": name, "retry_after": int(retry_after) if retry_after.isdecimal() else None})


def clean_text(field: str, text: object) -> str:
    """Refuses what the server would. A body that is far too long may get a reset, which looks like an outage."""
    if type(text) is int:
        return str(text)
    if not isinstance(text, str):
        raise invalid(field, f"must be text, not {type(text).__name__}")
    if found := NOT_TEXT.search(text):
        raise invalid(field, f"must be printable text, tabs and newlines, but has {found[0]!a}")
    if len(text.encode()) > TEXT_LIMITS[field]:
        raise invalid(field, f"has {len(text.encode())} bytes, and the limit is {TEXT_LIMITS[field]}")
    return text


def clean_key(text: object) -> str:
    """Takes a key as people save it: with a byte-order mark or a newline, in quotes, or as NAME=key."""
    if not isinstance(text, str):
        raise invalid("api_key", "must be text, or a function that returns it")
    key = re.sub(r"^(?:export\s+)?[A-Za-z_]\w*\s*=\s*(?=[^=])", "", text.lstrip("\ufeff").strip())
    key = re.sub(r"""^(["'])(.*)\1$""", r"\2", key)
    if re.search(r"""[^!-~]|["']""", key):
        raise invalid("api_key", "must be one word of visible ASCII characters")
    return key


def clean_url(text: object, number: int) -> str:
    url = str(text).strip().rstrip("/")
    parts = re.fullmatch(r"(?ai)https?://(?:[\w.-]+|\[[\da-f:.]+\])(?::(\d{1,5}))?(?:/[^\s?#,]*)?", url)
    # The text is not repeated, since it may hold a password.
    if not parts or int(parts[1] or 0) > 65535:
        raise invalid("urls", f"number {number} must be one address of the form http[s]://host[:port][/path]")
    return url
