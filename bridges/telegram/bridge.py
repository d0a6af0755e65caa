"""The Telegram bridge: long polls in, Bot API calls out."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import api
import updates
from api import Api

from tieline_common import gaps, settings, uploads
from tieline_protocol import ops
from tieline_protocol.errors import BridgeError
from tieline_protocol.framing import Json
from tieline_protocol.kit import Bridge, scaled

POLL_SECONDS = 25  # Short enough that routers keep the connection, and that a dead one is soon noticed.
KEPT_HOURS = 24
MOST_UPLOAD_BYTES = 50 * 1024 * 1024
MOST_CAPTION_CHARACTERS = 1024
REACTIONS = {"seen": "👀", "done": "👌", "failed": "🤷"}  # Telegram's fixed list has no ✅ or ❌.


class Telegram(Bridge):
    def configure(self) -> None:
        if not re.fullmatch(r"\d+:[\w-]+", token := settings.text("TELEGRAM_BOT_TOKEN"), re.ASCII):
            raise BridgeError("auth", api.BAD_TOKEN)
        self.api = Api(settings.server_url("TELEGRAM_API_BASE", "https://api.telegram.org"), token)

    def explain(self, error: Exception) -> BridgeError | None:
        return api.explain(error)

    async def listen(self) -> None:
        me = await self.api.call("getMe")
        batch = await self.poll(offset=None, seconds=0)  # Not ready until a poll is known to work.
        self.ready(owner_chat=settings.first("TELEGRAM_OWNER_ID", r"\d+"))  # Also the id of their chat.
        while True:
            await gaps.report_absence(self, "Telegram", KEPT_HOURS)
            await self.deliver(*filter(None, (updates.to_event(update, me) for update in batch)))
            for click in filter(None, (update.get("callback_query") for update in batch)):
                self.in_background(self.api.call("answerCallbackQuery", callback_query_id=click["id"]))
            # An offset confirms the batch. None is kept for longer, since after a quiet week
            # Telegram picks the next id at random, and an old offset would discard that update.
            offset = batch[-1]["update_id"] + 1 if batch else None
            batch = await self.poll(offset, seconds=max(1, round(scaled(POLL_SECONDS))))
            if not batch:
                self.alive()

    async def poll(self, offset: int | None, seconds: int) -> list[Json]:
        batch: list[Json] = await self.api.call(
            "getUpdates",
            offset=offset,
            timeout=seconds,
            allowed_updates=updates.KINDS,
            patience=seconds + scaled(15),
        )
        return batch

    async def send(self, op: ops.Send) -> ops.SendResult:
        post = await self.api.call("sendMessage", **place(op), **content(op), disable_notification=op.status)
        return ops.SendResult(msg_id=str(post["message_id"]), sent_at=post.get("date"))

    ask = send

    async def edit(self, op: ops.Edit) -> None:
        with already_so("not modified"):
            await self.api.call("editMessageText", **target(op), **content(op))

    async def delete(self, op: ops.Delete) -> None:
        with already_so("to delete not found"):
            await self.api.call("deleteMessage", **target(op))

    async def typing(self, op: ops.Op) -> None:
        await self.api.call("sendChatAction", chat_id=op.chat, message_thread_id=topic(op), action="typing")

    async def react(self, op: ops.React) -> None:
        reaction = [{"type": "emoji", "emoji": REACTIONS[op.reaction]}]
        await self.api.call("setMessageReaction", **target(op), reaction=reaction)

    async def send_file(self, op: ops.SendFile) -> str:
        if len(op.caption) > MOST_CAPTION_CHARACTERS:
            raise BridgeError("too_long", "a caption on Telegram has at most 1,024 characters")
        file = await uploads.read(op.path, MOST_UPLOAD_BYTES)
        params = place(op) | {"caption": op.caption or None}
        if file.mime in ("image/jpeg", "image/png"):
            with contextlib.suppress(api.BadRequest):  # Too large or too narrow to be a photo.
                return str((await self.api.upload("photo", file, **params))["message_id"])
        return str((await self.api.upload("document", file, **params))["message_id"])

    async def fetch(self, op: ops.Fetch) -> Path:
        file_id, _, name = op.ref.partition("/")
        file = await self.api.bot.get_file(file_id)
        try:
            return await file.download_to_drive(self.download_path(name))
        except api.InvalidToken:  # The library's word for any 404.
            raise BridgeError("refused", "Telegram no longer has this file") from None

    async def menu(self, op: ops.Menu) -> None:
        commands = [
            {"command": command["name"], "description": command["description"][:256] or command["name"]}
            for command in op.commands
            if re.fullmatch(r"[a-z0-9_]{1,32}", command["name"])  # One other name would void the menu.
        ]
        await self.api.call("setMyCommands", commands=commands[:100])


def topic(op: ops.Op) -> int | None:
    return int(op.thread) if op.thread and op.thread.isdecimal() else None


def place(op: ops.Op) -> Json:
    """Where a new message goes. In a group, whose id is negative, it quotes what it answers."""
    where: Json = {"chat_id": op.chat, "message_thread_id": topic(op)}
    if op.chat.startswith("-") and (number := updates.message_number(op.reply_to)):
        where["reply_parameters"] = {"message_id": number, "allow_sending_without_reply": True}
    return where


def target(op: ops.Edit | ops.Delete | ops.React) -> Json:
    return {"chat_id": op.chat, "message_id": updates.message_number(op.msg_id)}


def content(op: ops.Send) -> Json:
    rows = [[{"text": option["label"], "callback_data": option["value"]}] for option in op.options]
    return {
        "text": op.text,
        "parse_mode": None if op.plain else "HTML",
        "link_preview_options": {"is_disabled": True},  # Or Telegram would fetch any URL an agent writes.
        "reply_markup": {"inline_keyboard": rows} if rows else None,
    }


@contextlib.contextmanager
def already_so(complaint: str) -> Iterator[None]:
    """Telegram calls it an error when there is nothing left to do."""
    try:
        yield
    except api.BadRequest as error:
        if complaint not in error.message:
            raise


if __name__ == "__main__":
    Telegram().run()
