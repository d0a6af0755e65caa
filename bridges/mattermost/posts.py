"""What Mattermost's posts mean."""

from tieline_common import markdown
from tieline_protocol.events import File, Message, Quote
from tieline_protocol.framing import Json

# A webhook posts under the id of whoever made it, who may be the owner.
_AUTOMATION = ("from_bot", "from_webhook", "from_plugin", "from_oauth_app")


def is_by_person(post: Json, me: Json) -> bool:
    props = post.get("props") or {}
    is_automatic = any(props.get(mark) in ("true", True) for mark in _AUTOMATION)
    return post["user_id"] != me["id"] and not is_automatic and not post["type"].startswith("system_")


def thread_of(post: Json, is_group: bool) -> str | None:
    """A direct chat is one conversation, so that a reply to a question or an answer reaches its asker."""
    return (post["root_id"] or post["id"]) if is_group else None


def to_message(post: Json, me: Json, is_group: bool) -> Message:
    text, mentioned = markdown.without_mention(post["message"], markdown.at_name(me["username"]))
    metadata = post.get("metadata") or {}
    forwards = [
        each.get("data") or {} for each in metadata.get("embeds") or () if each["type"] == "permalink"
    ]
    context = [Quote(text=each["post"]["message"]) for each in forwards if each.get("post")]
    if post.get("edit_at"):  # An administrator can edit anyone's post, and its author stays the same.
        text, context = "", [*context, Quote(sender="an edited message", text=text)]
    return Message(
        chat=post["channel_id"],
        thread=thread_of(post, is_group),
        sender=post["user_id"],
        text=text,
        msg_id=post["id"],
        group=is_group,
        mentioned=mentioned,
        sent_at=post["create_at"] / 1000,
        unsupported_content=None if text.strip() else "message",
        context=context,
        files=[
            File(name=file["name"], mime=file["mime_type"], ref=f"{file['id']}/{file['name']}")
            for file in metadata.get("files") or ()
        ],
    )


def oldest_first(posts: dict[str, Json]) -> list[Json]:
    return sorted(posts.values(), key=lambda post: post["create_at"])
