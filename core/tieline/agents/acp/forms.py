"""An ACP elicitation, asked as one question for each field."""

import math
from collections.abc import Awaitable, Callable
from typing import Any

from tieline.agents.api import Choice, Question
from tieline.agents.prompts import paragraphs
from tieline.render import code
from tieline_protocol.framing import Json

Ask = Callable[[Question], Awaitable[str | None]]

_DECLINE = Choice("decline", "Decline", "reject_once")
_SKIP = "-"
_OWN_WORDS = "_custom"
_TRIES = 3


class _Unanswered(Exception):
    pass


async def elicit(request: Json, ask: Ask) -> Json | None:
    """The reply to `elicitation/create`; None if the owner left it unanswered."""
    message = str(request["message"])
    fields = (request.get("requestedSchema") or {}).get("properties") or {}
    if not fields:
        if request.get("mode") == "url":
            message = paragraphs(message, f"Open {code(request['url'])} to go on.")
        action = await ask(Question(message, [Choice("accept", "Continue"), _DECLINE]))
        return {"action": action} if action in ("accept", "decline") else None
    required = request["requestedSchema"].get("required") or ()
    content: Json = {}
    try:
        for name, field in fields.items():
            # Claude follows each choice with a field for one's own words, needless once a choice is made.
            if name.removesuffix(_OWN_WORDS) in content and name not in required:
                continue
            skip = None if name in required else "Other" if name + _OWN_WORDS in fields else "Skip"
            label = field.get("description") or field.get("title") or name
            value = await _fill(paragraphs(message, label, _explanations(field)), field, skip, ask)
            if value is not None:
                content[name] = value
            message = ""
    except _Unanswered:
        return None
    return {"action": "accept", "content": content}


async def _fill(text: str, field: Json, skip: str | None, ask: Ask) -> Any:
    """`skip` labels the choice that leaves an optional field empty."""
    options = _options(field)
    if options and field.get("type") != "array":
        options += [(None, skip)] if skip else []
        choices = [Choice(str(index), label) for index, (_, label) in enumerate(options)]
        if (answer := await ask(Question(text, choices))) is None:
            raise _Unanswered
        return options[int(answer)][0]
    if options:
        listing = "\n".join(f"{number}. {label}" for number, (_, label) in enumerate(options, 1))
        text = paragraphs(text, listing, "Send the numbers of all that apply.")
    if skip:
        text = paragraphs(text, f"Send `{_SKIP}` to skip this.")
    complaint = ""
    for _ in range(_TRIES):
        if (answer := await ask(Question(paragraphs(complaint, text)))) is None:
            break
        if skip and answer.strip() == _SKIP:
            return None
        try:
            return _picks(answer, options) if options else _value(answer, field)
        except ValueError as error:
            complaint = str(error)
    raise _Unanswered


def _options(field: Json) -> list[tuple[Any, str]]:
    if field.get("type") == "boolean":
        return [(True, "Yes"), (False, "No")]
    return [(option["const"], option["title"]) for option in _listed(field)]


def _explanations(field: Json) -> str:
    explained = (option for option in _listed(field) if option.get("description"))
    return "\n".join(f"- {option['title']}: {option['description']}" for option in explained)


def _listed(field: Json) -> list[Json]:
    field = field.get("items") or field
    listed = (
        field.get("oneOf") or field.get("anyOf") or [{"const": value} for value in field.get("enum") or ()]
    )
    return [{**option, "title": str(option.get("title") or option["const"])} for option in listed]


def _picks(answer: str, options: list[tuple[Any, str]]) -> list[Any]:
    numbered = {str(number): value for number, (value, _) in enumerate(options, 1)}
    picked = dict.fromkeys(answer.replace(",", " ").split())
    if not picked.keys() <= numbered.keys():
        raise ValueError(f"That needs numbers from 1 to {len(options)}.")
    return [numbered[number] for number in picked]


def _value(answer: str, field: Json) -> str | float:
    if field.get("type") not in ("integer", "number"):
        return answer
    whole = field["type"] == "integer"
    try:
        number = int(answer) if whole else float(answer)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError("That needs a whole number." if whole else "That needs a number.")
    if field.get("minimum") is not None and number < field["minimum"]:
        raise ValueError(f"That needs to be at least {field['minimum']}.")
    if field.get("maximum") is not None and number > field["maximum"]:
        raise ValueError(f"That needs to be at most {field['maximum']}.")
    return number
