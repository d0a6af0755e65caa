"""What the owner wants to hear from a forge, and how often to ask."""

import math
from collections.abc import Sequence

from tieline_common import settings
from tieline_protocol.errors import BridgeError
from tieline_protocol.kit import scaled

_DEFAULT_FILTERS = ("mention", "review_requested", "assigned_issue", "assigned_pr", "author")
_MORE_FILTERS = ("comment", "state_change", "subscribed")


def filters(variable: str, more: Sequence[str]) -> set[str]:
    """`more` are those that only this forge has."""
    known = {*_DEFAULT_FILTERS, *_MORE_FILTERS, *more}
    named = {name.lower().replace("-", "_") for name in settings.listed(variable)}
    if unknown := ", ".join(sorted(named - known - {"all"})):
        raise BridgeError(
            "refused", f"{variable} has no {unknown}. It takes all, {', '.join(sorted(known))}."
        )
    return known if "all" in named else named or set(_DEFAULT_FILTERS)


def accounts(variable: str) -> set[str]:
    names = {name.lower().removeprefix("@") for name in settings.listed(variable)}
    if any("/" in name for name in names):
        raise BridgeError("refused", f"{variable} takes names such as acme, not repositories or addresses")
    return names


def interval(variable: str, default: float) -> float:
    try:
        seconds = float(settings.text(variable) or scaled(default))
    except ValueError:
        seconds = 0
    if not 0 < seconds < math.inf:
        raise BridgeError("refused", f"{variable} must be a number of seconds, such as 60")
    return seconds
