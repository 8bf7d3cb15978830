"""The value of work that is done once, as text and back."""

import json
import sys
from typing import Any

from ._wire import NOT_TEXT


def failing_status(value: object) -> int | None:
    """A status from 500 to 599, in a response of Lambda, of a Flask view, or of a library that has a class for it."""
    if isinstance(value, dict):
        status = value.get("statusCode")
    elif type(value) is tuple and len(value) in (2, 3) and not isinstance(value[0], int | float):
        status = value[1] if "flask" in sys.modules else None  # elsewhere, it is more likely a database's row
    else:
        status = getattr(value, "status_code", None) or getattr(value, "status", None)
    if isinstance(status, str) and (code := status.partition(" ")[0]).isdecimal():
        status = int(code)
    return int(status) if isinstance(status, int) and 500 <= status < 600 else None


def encode(value: object) -> str:
    """Raises `ValueError`, which names the type, if JSON cannot hold the value."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except Exception as error:
        raise ValueError(f"its value, of type {type(value).__name__}, cannot be stored as JSON: {error}") from error
    return NOT_TEXT.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def decode(text: str) -> Any:
    """Other clients store an empty text for no value."""
    return json.loads(text) if text else None
