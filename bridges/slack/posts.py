"""Slack's messages as tieline's, and the other way round."""

import html
import re
from collections.abc import Iterator
from typing import Any

from tieline_common import markdown
from tieline_protocol import ops
from tieline_protocol.events import File, Message, Quote
from tieline_protocol.framing import Json

_TYPED = (None, "file_share", "thread_broadcast", "me_message")
_REFERENCE = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_FENCE = re.compile(r"\n?```\n?(.*?)\n?```\n?", re.DOTALL)


def position(ts: str | None) -> int:
    """A timestamp in microseconds. It is 0 for a click or a slash command, whose ids are none."""
    return int(ts.replace(".", "")) if ts and re.fullmatch(r"\d+\.\d{6}", ts) else 0


def timestamp(position: int) -> str:
    return f"{position // 10**6}.{position % 10**6:06}"


def is_private(chat: str) -> bool:
    return chat.startswith("D")


def parent(post: Json) -> str | None:
    """The first message of the thread in which this one is a reply."""
    return post.get("thread_ts") if post.get("thread_ts") != post["ts"] else None


def thread_of(chat: str, post: Json) -> str | None:
    return parent(post) or (None if is_private(chat) else post["ts"])


def to_message(chat: str, post: Json, me: str) -> Message | None:
    """None for what no person wrote. An app that posts in a person's name has a `bot_id` too."""
    sender = post.get("user")
    if post.get("bot_id") or post.get("subtype") not in _TYPED or sender in (None, me, "USLACKBOT"):
        return None
    text, mentioned = markdown.without_mention(post.get("text") or "", rf"<@{me}(?:\|[^<>]*)?>")
    text = _FENCE.sub(r"\n```\n\1\n```\n", readable(text)).strip()
    for name, emoji in _emoji(post.get("blocks")):
        text = text.replace(f":{name}:", emoji)
    return Message(
        chat=chat,
        thread=thread_of(chat, post),
        group=not is_private(chat),
        sender=post["user"],
        text=text,
        msg_id=post["ts"],
        mentioned=mentioned,
        context=[
            Quote(sender=shared.get("author_name", ""), text=readable(shared.get("text", "")))
            for shared in post.get("attachments", [])
            if shared.get("is_share") or shared.get("is_msg_unfurl")
        ],
        files=[
            File(name=each.get("name") or "file", mime=each.get("mimetype", ""), ref=each["id"])
            for each in post.get("files", [])
        ],
        sent_at=float(post["ts"]),
        unsupported_content=None if text else "message",
    )


def readable(text: str) -> str:
    """Undo what Slack does to typed text: it links whatever looks like an address, and escapes the rest."""
    return html.unescape(_REFERENCE.sub(_spell, text))


def _spell(reference: re.Match[str]) -> str:
    target, label = reference.groups()
    if target[0] in "@#!":
        return target[0].replace("!", "@") + (label or target[1:]).removeprefix("@")
    if label and re.sub(r"^\w+:(//)?", "", target) != label != target:
        return f"[{label}]({target})"
    return label or target


def _emoji(blocks: Any) -> Iterator[tuple[str, str]]:
    for block in blocks or ():
        if block.get("type") == "emoji" and block.get("unicode"):
            yield block["name"], "".join(chr(int(point, 16)) for point in block["unicode"].split("-"))
        yield from _emoji(block.get("elements"))


def content(op: ops.Send) -> Json:
    """The same for a post and for an edit. `text` serves only notifications."""
    literal = {"type": "rich_text_section", "elements": [{"type": "text", "text": op.text}]}
    blocks: list[Json] = [
        {"type": "rich_text", "elements": [literal]} if op.plain else {"type": "markdown", "text": op.text}
    ]
    buttons = [
        {
            "type": "button",
            "text": {"type": "plain_text", "text": option["label"][:75]},
            "action_id": f"option-{number}",
            "value": option["value"],
        }
        for number, option in enumerate(op.options)
    ]
    if buttons:
        blocks.append({"type": "actions", "elements": buttons})
    return {"channel": op.chat, "blocks": blocks, "text": html.escape(op.text[:500], False), "parse": "none"}
