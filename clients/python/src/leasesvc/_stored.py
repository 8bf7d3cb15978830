"""The value of work that is done once, as text and back."""

import json
from typing import Any

from ._wire import NOT_TEXT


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
