"""Closes the approval prompt of a change that was resolved other than by the prompt's own options."""

from tieline.conversations.offers import Offer
from tieline.conversations.services import Services
from tieline.render import fence

COMMAND_LINE = "from the command line"
SETUP = "in `tieline setup`"
OTHER_PROMPT = "in another message"

REVERTED = "↩️ The change to {subject} was reverted on disk. Nothing was approved."
REMOVED = "🗑 The change to {subject} is gone: its files were removed on disk. Nothing was approved."
SUPERSEDED = "🔄 The change to {subject} was superseded by a newer one on disk. Nothing was approved."
UNUSABLE = (
    "⚠️ The change to {subject} was superseded on disk by a version that cannot run. Nothing was approved."
)


def format_approval(subject: str, origin: str) -> str:
    return f"✅ The change to {subject} was approved {origin}."


def close_prompt(services: Services, offer: Offer, verdict: str, details: str = "") -> None:
    """Append `verdict` to the prompt. If it cannot be edited, send `verdict` and `details` as a notice."""
    if not services.offers.close(offer, None, verdict):
        services.owner.tell(f"{verdict}\n\n{fence(details)}" if details else verdict)
