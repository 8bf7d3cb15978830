import logging
from collections.abc import Callable
from typing import Any

from ._types import Lease

logger = logging.getLogger("leasesvc")


class LeaseError(Exception):
    """Any error of this client. Those without a class of their own differ in `code`, such as `invalid`."""

    code: str = ""

    def __init__(self, detail: str = "", **problem: Any) -> None:
        self.code = problem.get("code", self.code)
        super().__init__(_describe(detail or self.code, problem))
        self.lease_name: str | None = problem.get("name")
        self.status: int | None = problem.get("status")
        """The HTTP status, if a server gave this answer."""
        self.reason: str | None = problem.get("reason")
        self.field: str | None = problem.get("field")
        """The input at fault."""
        self.tick: str | None = problem.get("tick")
        """The tick that a refused acquire asked for."""
        self.checkpoint: str | None = problem.get("checkpoint")
        """With `DoneError`, the last checkpoint."""
        self.result: str | None = problem.get("result")
        """With `DoneError`, the text that the term which succeeded has left as its result."""
        self.lease: Lease | None = problem.get("lease")
        self.retry_after: int | None = problem.get("retry_after")
        """The seconds that the server asks the caller to wait."""


class HeldError(LeaseError):
    """Somebody else has the lease, or it is paused or reserved."""

    code = "held"


class TickTakenError(LeaseError):
    """The tick has succeeded, or has no attempt left."""

    code = "tick_taken"


class DoneError(LeaseError):
    """A term with `once` has succeeded already."""

    code = "done"


class LostError(LeaseError):
    """The term ended, was revoked, or was not renewed in time."""

    code = "lost"


class UnavailableError(LeaseError):
    """No server answered in time. That says nothing about the lease."""

    code = "unavailable"


class UnreleasedError(LeaseError):
    """The work returned, but may not count as a success: its release failed, or its term was lost around a commit."""

    code = "unreleased"


class NestedError(LeaseError):
    """The work failed with an error that would pass for this lease's, such as a refusal. That is the `__cause__`."""

    code = "work_failed"


_REFUSALS = {"held": HeldError, "tick_taken": TickTakenError, "done": DoneError, "lost": LostError}


def error_for(problem: dict[str, Any]) -> LeaseError:
    if problem["status"] >= 500:
        return UnavailableError(**problem)
    return _REFUSALS.get(problem["code"], LeaseError)(**problem)


def invalid(field: str, detail: str) -> LeaseError:
    return LeaseError(f"{field} {detail}", code="invalid", field=field)


def unavailable(name: str | None, detail: str) -> UnavailableError:
    return UnavailableError(detail, name=name)


def may_mend(error: Exception) -> bool:
    """Reports whether a caller that waits for ever should ask again."""
    return isinstance(error, LostError | UnavailableError) or getattr(error, "status", None) == 429


def would_pass_for_refusal(error: BaseException, name: str) -> bool:
    """Reports whether a caller could take an error of the work for what became of the lease with this name."""
    if isinstance(error, LeaseError):
        conflict = error.code == "conflict" and error.lease_name != name
        return conflict or isinstance(
            error, HeldError | TickTakenError | DoneError | UnavailableError | UnreleasedError
        )
    is_group = isinstance(error, Exception) and hasattr(error, "subgroup")  # `except*` looks inside these
    return is_group and any(would_pass_for_refusal(inner, name) for inner in getattr(error, "exceptions", ()))


def _describe(detail: str, problem: dict[str, Any]) -> str:
    """Names the lease and its holder. A refusal's advice is left out, since it is for callers that have no client."""
    name, lease = problem.get("name"), problem.get("lease") or {}
    if problem.get("code") in _REFUSALS:
        detail = detail.partition(". ")[0]
    detail = detail.removesuffix(".")
    if lease.get("holder"):
        detail += f"; {lease['holder']!r} holds epoch {lease['epoch']}"
    if lease.get("trouble") == "future":
        detail += "; ticks are skipped until `leasesvc recover` clears a date in the future"
    return f"lease {name[:200]!r}: {detail}" if name else detail


def report(on_error: Callable[[Exception], object] | None, error: Exception) -> None:
    """Calls the caller's `on_error`. If that raises, renewals and retries must still go on."""
    try:
        if on_error:
            on_error(error)
    except Exception:
        logger.exception("on_error raised")


def warner(name: str) -> Callable[[Exception], object]:
    """The `on_error` of a call whose errors would otherwise go unheard."""
    return lambda error: logger.warning(
        "going on with %r after an error: %s", name, error, exc_info=None if isinstance(error, LeaseError) else error
    )
