"""One result of `tieline doctor`."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["ok", "note", "fail"]
    subject: str
    text: str
    """For a note or a failure, it includes the fix."""
