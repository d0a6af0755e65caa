"""Turns what signal-cli receives into events."""

import json
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from mimetypes import guess_extension
from pathlib import Path
from typing import Any

from tieline_common.gaps import unless_unreadable
from tieline_common.styles import Span, StyledText
from tieline_common.times import choose_sent_at
from tieline_protocol.events import Event, File, Gap, Message, Quote, Reaction
from tieline_protocol.framing import Json
from tieline_protocol.kit import log

_LONG_TEXT = "text/x-signal-plain"  # The whole of a message, whose body then holds only the start.
_MOST_TEXT_BYTES = 1_000_000  # A longer one stays a file.
_CARDS = ("contacts", "pollCreate")
_CONTENT_FIELDS = {
    "sticker": "sticker",
    "payment": "payment",
    **dict.fromkeys(("message", "previews", "viewOnce", "quote"), "message"),
}
_UNDECRYPTABLE = "signal-cli could not decrypt something from you. If you get no answer, send it again."
_UNTRUSTED = "Your safety number changed, so your message was not read: see `signal-cli trust`."


@dataclass
class Envelopes:
    number: str
    spellings: dict[str, str]
    """The owner's ids as signal-cli writes them, and as the settings do."""
    attachments: Path
    download_path: Callable[[str], Path]

    def to_event(self, received: Json) -> Event | None:
        return unless_unreadable(lambda: self._event(received))

    def discard_downloads(self, value: Any) -> None:
        """signal-cli saves every attachment, preview and thumbnail, and never removes one."""
        for attachment in _attachments_in(value):
            stored = self._stored(attachment)
            for path in filter(Path.is_file, (stored, Path(f"{stored}.preview"))):
                path.unlink()

    def _event(self, received: Json) -> Event | None:
        envelope = received.get("envelope") or {}
        number = envelope.get("sourceNumber")
        sender = envelope.get("sourceUuid") or number
        if problem := received.get("exception"):
            log.warning("could not read a message from %s: %s", sender, problem.get("message"))
            is_owner = sender in self.spellings or number in self.spellings
            if is_owner and problem.get("type") == "UntrustedIdentityException":
                return Gap(detail=_UNTRUSTED)
            if is_owner and not envelope.get("dataMessage") and "Duplicate" not in str(problem.get("type")):
                return Gap(detail=_UNDECRYPTABLE)
        data, chat = envelope.get("dataMessage"), sender
        if number == self.number:  # A linked device sees all that its account says. Only notes are for us.
            data, chat = envelope.get("syncMessage", {}).get("sentMessage", {}), number
            if data.get("destinationNumber") != number or data.keys() & {"groupInfo", "editMessage"}:
                return None
        if not data or not sender:
            return None
        group = data.get("groupInfo", {}).get("groupId")
        aliases = [alias for alias in (number, self.spellings.get(number or "")) if alias]
        who: Json = {"chat": group or chat, "sender": sender, "sender_aliases": list(dict.fromkeys(aliases))}
        if reaction := data.get("reaction"):
            return None if reaction["isRemove"] else Reaction(**who, emoji=reaction["emoji"])
        message = Message(**who, group=bool(group), msg_id=f"{data['timestamp']}:{sender}")
        server_time = envelope.get("serverReceivedTimestamp") or data["timestamp"]
        message.sent_at = choose_sent_at(server_time / 1000, data["timestamp"] / 1000)
        self._fill(message, data)
        if not message.is_empty:
            return message
        # Service events, such as a new timer or a deletion, are data messages with none of these fields.
        kinds = (kind for field, kind in _CONTENT_FIELDS.items() if data.get(field))
        message.unsupported_content = next(kinds, None)
        return message if message.unsupported_content else None

    def _fill(self, message: Message, data: Json) -> None:
        body, files = data.get("message") or "", []
        for attachment in data.get("attachments", []):
            stored, is_text = self._stored(attachment), attachment["contentType"] == _LONG_TEXT
            if is_text and stored.is_file() and stored.stat().st_size <= _MOST_TEXT_BYTES:
                body = stored.read_text("utf-8", "replace")
            else:
                files.append(self._file(attachment))
        cards = filter(data.get, _CARDS)
        context = [Quote(sender=kind, text=json.dumps(data[kind], ensure_ascii=False)) for kind in cards]
        quote = data.get("quote", {})
        if quote.get("text"):
            context.insert(0, Quote(sender=quote["author"], text=self._markdown(quote["text"], quote)))
        if quote.get("id"):  # `send` names the bot by its number, and a `msg_id` names others by their UUID.
            is_ours = quote.get("authorNumber") == self.number
            author = self.number if is_ours else quote.get("authorUuid") or quote.get("authorNumber")
            message.reply_to = f"{quote['id']}:{author}"
        addressed = [quote.get("authorNumber"), *(each["number"] for each in data.get("mentions", []))]
        message.mentioned = self.number in addressed
        # A bare mention stays, or it would be an empty message and get no answer.
        message.text = self._markdown(body, data) or (f"@{self.number}" if "mentions" in data else "")
        message.files, message.context = files, context

    def _stored(self, attachment: Json) -> Path:
        return self.attachments / Path(attachment.get("id") or "").name

    def _file(self, attachment: Json) -> File:
        mime = attachment["contentType"] or "application/octet-stream"
        file = File(name=attachment["filename"] or f"file{guess_extension(mime) or ''}", mime=mime)
        if (stored := self._stored(attachment)).is_file():
            # A copy, since the message may have to be delivered again.
            file.path = str(shutil.copyfile(stored, self.download_path(file.name)))
        else:
            file.error = "signal-cli did not download it: that failed, or SIGNAL_ATTACHMENTS is false."
        return file

    def _markdown(self, text: str, data: Json) -> str:
        """A mention covers a placeholder."""
        spans = [
            Span(each["start"], each["length"], each["style"].lower().replace("monospace", "code"))
            for each in data.get("textStyles", [])
        ]
        for each in data.get("mentions", []):
            name = "" if each["number"] == self.number else f"@{each['name']}"
            spans.append(Span(each["start"], each["length"], "replacement", name))
        return StyledText(text).as_markdown(spans)


def _attachments_in(value: Any) -> Iterator[Json]:
    if isinstance(value, dict):
        if "contentType" in value and isinstance(value.get("id"), str):
            yield value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _attachments_in(item)
