"""The errors of ACP's JSON-RPC."""

import json
import re
from typing import Any

from tieline.errors import Problem

AUTH_REQUIRED = -32000
NOT_FOUND = -32002
NO_SUCH_METHOD = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
REQUEST_CANCELLED = -32800

# Several agents report a lost session as an internal error, so only their words tell it from a passing fault.
_HISTORY = "(session|conversation|thread|rollout)"
_HISTORY_IS_GONE = re.compile(
    rf"{_HISTORY}( id)?( \S+)? (not found|does not exist)"
    rf"|\b(no|unknown|invalid) (previous |such )?{_HISTORY}",
    re.IGNORECASE,
)


class Refused(Problem):
    """The agent answered a request with an error."""

    def __init__(self, explanation: Problem, code: object, reason: str) -> None:
        super().__init__(*explanation.args)
        self.code, self.reason = code, reason

    @property
    def history_is_gone(self) -> bool:
        return self.code in (NOT_FOUND, NO_SUCH_METHOD) or bool(_HISTORY_IS_GONE.search(self.reason))


def read_error(error: Any) -> tuple[object, str]:
    """An error's code, and all that it says."""
    if not isinstance(error, dict):
        return None, str(error)
    message, data = str(error.get("message") or "no reason given"), error.get("data")
    if isinstance(data, dict):
        explained = ":" in message  # Unlike a bare "Internal error".
        data = data.get("details") or data.get("message") or (None if explained else data)
    details = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False) if data else ""
    return error.get("code"), message if details in message else f"{message}: {details}"
