"""Finds the mode in which an agent without a preset requests permission. ACP has no standard id for it."""

import re
from collections.abc import Sequence

from tieline_protocol.framing import Json

_ASKING_IDS = ("ask", "always-ask", "approve", "manual", "supervised", "untrusted", "default")
_ASKING_DESCRIPTION = re.compile(r"approv|permission|confirm|\bprompts? |\basks? (before|for|first)", re.I)
_PERMISSIVE_DESCRIPTION = re.compile(r"auto|bypass|skip|accept|\b(without|no|not|never|don't|only)\b", re.I)
_PERMISSION_OPTION = re.compile(r"permission|approv", re.I)


def find_asking_mode(modes: Sequence[Json], id_key: str = "id") -> str | None:
    """Return the `id_key` of the best match in `modes`, or None.

    A description outranks an id, because some agents use `ask` for a mode that only answers questions.
    """
    ranked: list[tuple[int, str]] = []
    for mode in modes:
        mode_id, description = str(mode[id_key]), mode.get("description") or ""
        normalized_id = mode_id.lower().replace("_", "-")
        is_known_id = normalized_id in _ASKING_IDS
        if not description:
            is_asking = is_known_id
        else:
            is_permissive = not is_known_id and _PERMISSIVE_DESCRIPTION.search(f"{mode_id} {description}")
            is_asking = bool(_ASKING_DESCRIPTION.search(description)) and not is_permissive
        if is_asking:
            ranked.append((_ASKING_IDS.index(normalized_id) if is_known_id else len(_ASKING_IDS), mode_id))
    return min(ranked)[1] if ranked else None


def find_asking_options(options: Sequence[Json]) -> dict[str, str]:
    """Return the asking value of each config option that selects a mode or a permission policy, by id."""
    values = {}
    for option in options:
        is_relevant = option.get("category") == "mode" or _PERMISSION_OPTION.search(option["id"])
        if is_relevant and (value := find_asking_mode(list_option_values(option), "value")):
            values[option["id"]] = value
    return values


def list_option_values(option: Json) -> list[Json]:
    """Return the values of a select option, with groups flattened."""
    return [entry for group in option.get("options") or () for entry in group.get("options", [group])]
