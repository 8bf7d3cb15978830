"""Locks, leader election and run-once jobs, through a leasesvc server."""

from ._client import Client
from ._errors import (
    DoneError,
    HeldError,
    LeaseError,
    LostError,
    NestedError,
    TickTakenError,
    UnavailableError,
    UnreleasedError,
)
from ._hold import Hold, current_term
from ._term import Term
from ._types import Duration, EndedTerm, Grant, Lease, Options, Output, Page

__all__ = [
    "Client",
    "DoneError",
    "Duration",
    "EndedTerm",
    "Grant",
    "HeldError",
    "Hold",
    "Lease",
    "LeaseError",
    "LostError",
    "NestedError",
    "Options",
    "Output",
    "Page",
    "Term",
    "TickTakenError",
    "UnavailableError",
    "UnreleasedError",
    "current_term",
]
