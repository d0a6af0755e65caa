"""The dialogs that extensions of pi and `e` open, which are the same in both."""

from collections.abc import Sequence

from tieline.agents.api import Choice, Notice, Question
from tieline.agents.prompts import paragraphs
from tieline.agents.turns import DrivenSession
from tieline.render import fence
from tieline_protocol.framing import Json


async def confirm(session: DrivenSession, dialog: Json) -> bool | None:
    picked = await select(session, dialog, ["Yes", "No"])
    return None if picked is None else picked == 0


async def select(session: DrivenSession, dialog: Json, labels: Sequence[str]) -> int | None:
    choices = [Choice(str(index), str(label)) for index, label in enumerate(labels)]
    answer = await session.ask(Question(_wording(dialog), choices)) if choices else None
    return None if answer is None else int(answer)


async def type_in(session: DrivenSession, dialog: Json) -> str | None:
    if dialog.get("secret"):
        refusal = "The agent asked for a secret, which a chat would keep. Give it on the gateway's machine."
        session.hear(Notice(refusal))
        return None
    draft = dialog.get("prefill") or dialog.get("text")
    return await session.ask(Question(paragraphs(_wording(dialog), fence(draft) if draft else "")))


def _wording(dialog: Json) -> str:
    return paragraphs(*(dialog.get(key) or "" for key in ("title", "message", "placeholder")))
