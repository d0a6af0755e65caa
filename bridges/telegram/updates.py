"""Telegram's updates as tieline's events. No I/O."""

import re
from typing import Any

from tieline_common.gaps import unless_unreadable
from tieline_common.styles import Span, StyledText
from tieline_protocol.events import Closed, Event, File, Message, Quote
from tieline_protocol.framing import Json

KINDS = ["message", "callback_query"]

_MOST_DOWNLOAD_BYTES = 20 * 1024 * 1024
_STYLES = {"text_link": "link", "blockquote": "quote", "expandable_blockquote": "quote"}
_MEDIA = {  # The name and type where Telegram gives none. An animation is also a `document`.
    "photo": ("photo.jpg", "image/jpeg"),
    "document": ("file", "application/octet-stream"),
    "voice": ("voice.ogg", "audio/ogg"),
    "audio": ("audio.mp3", "audio/mpeg"),
    "video": ("video.mp4", "video/mp4"),
    "video_note": ("video.mp4", "video/mp4"),
}
_CARDS = ("location", "venue", "contact", "poll", "checklist", "dice", "rich_message")
_UNSUPPORTED = ("sticker", "story", "game", "invoice", "giveaway")
# The fields of a `Message` that mark a service event. A message with none of them is a person's post.
_SERVICE_FIELD = re.compile(
    r"(new_chat|left_chat|delete_chat|migrate|forum_topic|general_forum_topic|video_chat|chat_owner"
    r"|checklist_tasks|poll_option)_\w+|\w+_(created|changed|shared|payment)"
    r"|suggested_post_(approved|approval_failed|declined|paid|refunded)|giveaway_(completed|winners)"
    r"|pinned_message|connected_website|write_access_allowed|passport_data|proximity_alert_triggered"
    r"|boost_added|chat_background_set|web_app_data|gift|unique_gift|gift_upgrade_sent"
)


def to_event(update: Json, me: Json) -> Event | None:
    return unless_unreadable(lambda: _event(update, me))


def _event(update: Json, me: Json) -> Event | None:
    if click := update.get("callback_query"):
        return _click(click) if "message" in click else None
    if not (post := update.get("message")):
        return None
    chat = str(post["chat"]["id"])
    if "forum_topic_closed" in post and "message_thread_id" in post:
        return Closed(chat=chat, thread=str(post["message_thread_id"]))
    if post.get("from", {}).get("is_bot") or any(map(_SERVICE_FIELD.fullmatch, post)):
        return None
    message = _message(post, me)
    if message.is_empty:
        message.unsupported_content = next((kind for kind in _UNSUPPORTED if kind in post), "message")
    return message


def message_number(msg_id: str | None) -> int | None:
    """Telegram's own id within a `msg_id`. A click has none."""
    number = (msg_id or "").partition("@")[0]
    return int(number) if number.isdecimal() else None


def _click(click: Json) -> Message:
    return Message(
        **_place(click["message"]),
        sender=str(click["from"]["id"]),
        text=click.get("data", ""),
        msg_id=f"click-{click['id']}",
        click=True,
    )


def _message(post: Json, me: Json) -> Message:
    text, mentioned = _markdown(post, me)
    context = [Quote(sender=kind, text=_describe(post[kind])) for kind in _CARDS if kind in post]
    files = _files(post)
    if origin := post.get("forward_origin") or post.get("via_bot"):  # Not the sender's own words.
        context += [Quote(sender=_author(origin), text=text)] if text else []
        text, mentioned = "", False
    parent = post.get("reply_to_message", {})
    if "forum_topic_created" in parent:  # Every message in a topic "replies" to its creation.
        parent = {}
    if quoted := _markdown(post.get("quote") or parent, me)[0]:
        context.insert(0, Quote(sender=_author(parent or post.get("external_reply", {})), text=quoted))
    reply_to = _get_msg_id(parent) if parent else None
    if parent.get("from", {}).get("id") == me["id"]:
        mentioned, reply_to = True, str(parent["message_id"])  # The form that `send` returns.
    else:
        files += _files(parent)
    return Message(
        **_place(post),
        # On a post in the name of a chat, `from` is a placeholder that anyone may get.
        sender=f"chat:{post['sender_chat']['id']}" if "sender_chat" in post else str(post["from"]["id"]),
        text=text,
        msg_id=_get_msg_id(post),
        reply_to=reply_to,
        mentioned=mentioned,
        context=context,
        files=files,
        sent_at=post["date"],
        album=post.get("media_group_id"),
    )


def _get_msg_id(post: Json) -> str:
    # With a new bot the numbers start again, and must not pass for redeliveries.
    return f"{post['message_id']}@{post['date']}"


def _place(post: Json) -> Json:
    # Plain reply chains have a thread id too, which Telegram refuses on a send.
    topic = str(post["message_thread_id"]) if post.get("is_topic_message") else None
    return {"chat": str(post["chat"]["id"]), "thread": topic, "group": post["chat"]["type"] != "private"}


def _author(source: Json) -> str:
    for key in ("origin", "forward_origin", "sender_user", "sender_chat", "from", "chat"):
        if key in source:
            return _author(source[key])
    return str(source.get("first_name") or source.get("title") or source.get("sender_user_name", ""))


def _describe(value: Any) -> str:
    """A location, a contact or the like, as its fields in words."""
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_describe(item)}" for key, item in value.items())
    return "\n".join(map(_describe, value)) if isinstance(value, list) else str(value)


def _files(post: Json) -> list[File]:
    files = []
    for kind in _MEDIA.keys() & post.keys():
        media = post[kind][-1] if kind == "photo" else post[kind]  # The last size is the largest.
        name, mime = _MEDIA[kind]
        file = File(name=media.get("file_name", name), mime=media.get("mime_type", mime))
        if media.get("file_size", 0) > _MOST_DOWNLOAD_BYTES:
            file.error = "Telegram lets a bot download at most 20 MB"
        else:
            file.ref = f"{media['file_id']}/{file.name}"
        files.append(file)
    return files


def _markdown(post: Json, me: Json) -> tuple[str, bool]:
    """The text as Markdown, without the bot's name, and whether that name was there."""
    text = post.get("text") or post.get("caption") or post.get("sticker", {}).get("emoji", "")
    styled, handle, spans = StyledText(text), f"@{me['username']}".lower(), []
    for entity in post.get("entities") or post.get("caption_entities") or []:
        kind, start, length = entity["type"], entity["offset"], entity["length"]
        inner = styled.cut(start, start + length)
        if kind in ("mention", "bot_command") and inner.lower().endswith(handle):
            spans.append(Span(start, length, "replacement", inner[: -len(handle)]))
        else:
            value = entity.get("url") or entity.get("language", "")
            spans.append(Span(start, length, _STYLES.get(kind, kind), value))
    # A bare mention stays, or it would be an empty message and get no answer.
    return styled.as_markdown(spans) or text, any(span.kind == "replacement" for span in spans)
