"""Who answers an agent's question, and what happens if nobody does."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from tieline.addresses import Place
from tieline.agents.api import Question
from tieline.conversations.offers import Option
from tieline.conversations.questions import Unanswered, UndeliveredQuestionError
from tieline.conversations.transcript import one_line
from tieline.render import code, escape

if TYPE_CHECKING:
    from tieline.conversations.turn import Turn


async def decide(turn: Turn, question: Question) -> str | None:
    conversation = turn.conversation
    services = conversation.services
    allow, reject = (
        next((choice.id for choice in question.choices if choice.kind == kind), None)
        for kind in ("allow_once", "reject_once")
    )
    mode = conversation.memory.approvals or turn.setup.approvals  # /mode takes effect in mid-turn.
    is_relaxed = mode == "auto" or (mode, question.approves) == ("edits", "edit")
    if allow and question.approves and is_relaxed and not conversation.is_guest:
        return allow
    if allow and conversation.is_guest:  # A lasting permission would let a guest's later turns act unasked.
        question = replace(
            question, choices=[each for each in question.choices if each.kind != "allow_always"]
        )
    if (place := conversation.question_place) is None:
        turn.refusal = "🚫 The agent needed an approval, and the owner has no private chat to give it in."
        services.owner.tell(turn.refusal)
        return reject
    try:
        async with turn.waiting():
            try:
                answer = await _ask_at(turn, place, question)
            except UndeliveredQuestionError:
                if (other_chat := services.owner.find_other_chat(place)) is None:
                    raise
                answer = await _ask_at(turn, other_chat, question)
    except Unanswered as reason:
        turn.refusal = "🚫 The agent stopped there."
        about = "" if place == conversation.place else f" It came from {code(conversation.handle)}."
        _offer_retry(turn, place, f"⌛ {reason} That counts as a refusal.{about}")
        return reject
    is_refused = any(choice.id == answer and choice.kind.startswith("reject") for choice in question.choices)
    turn.refusal = "🚫 Rejected. The agent stopped there; tell it what to do instead." if is_refused else None
    return answer


async def _ask_at(turn: Turn, address: Place, question: Question) -> str:
    conversation = turn.conversation
    if address != conversation.place:
        question = replace(question, text=f"{conversation.introduction} asks:\n\n{question.text}")
    timeout = conversation.services.config.settings.limits.question_minutes * 60
    return await conversation.ask_owner(address, question, timeout, turn.item)


def _offer_retry(turn: Turn, address: Place, text: str) -> None:
    """Offer the turn's own request again, so that its authority, deadline and destination are kept."""
    conversation, offers = turn.conversation, turn.conversation.services.offers
    # With no session the agent has not had the prompt, as when the question was about trust.
    request = replace(turn.item.request, is_retried=turn.session is not None, sent_at=None)
    for earlier in offers.pending(address):
        if earlier.conversation == conversation.id and list(earlier.options[0].requests) == [request]:
            offers.close(earlier, None, "Replaced by the offer below.")
    if request.authority == "owner":
        text += f"\n\nRetry “{escape(one_line(request.text, 60))}”?"
    conversation.offer(text, [Option("Retry", [request]), Option("Leave it")], turn.item, lasting=True)
