"""A bridge for mail, less the protocol: a subclass watches a mailbox, calls `take`, and submits mail."""

import os
import re
import time
from collections import deque
from pathlib import Path

from tieline_common import settings, uploads
from tieline_common.mail import body, quoting, sender
from tieline_common.mail.compose import Content, compose
from tieline_common.mail.fingerprints import Fingerprint, compute_fingerprint
from tieline_common.mail.headers import ADDRESS, Headers, Parent, is_id, our_id
from tieline_common.recent import remember
from tieline_common.times import choose_sent_at
from tieline_protocol import ops
from tieline_protocol.cursor import Cursor
from tieline_protocol.errors import BridgeError
from tieline_protocol.events import File, Gap, Health, Message, Quote
from tieline_protocol.kit import Bridge, log

MOST_TEXT_BYTES = 1_000_000  # A longer text reaches the agent as a file.
MOST_FILE_BYTES = 50 * 2**20
_MOST_PARTS = 100
_REMEMBERED = 200
_MOST_REPEATS, _REPEAT_SECONDS = 3, 900
_LONGEST_ANSWER = 40  # A person may well reply "1" many times in a row.
_BOUNCE_SECONDS = 24 * 3600
_BOUNCED = (
    "A mail server reports that a mail from {} was not delivered, or not yet. The report is in that "
    "mailbox. For a day, further ones are only logged."
)


class MailBridge(Bridge):
    prefix: str
    """Of the variables PREFIX_ADDRESS, PREFIX_AUTHSERV_ID and PREFIX_OWNER."""

    def __init__(self) -> None:
        super().__init__()
        self.address = self.setting("ADDRESS").lower()
        self._parents: dict[str, Parent] = {}
        self._fingerprints = Cursor(self.data / "fingerprints.json")  # Of sent mails, by Message-ID.
        self._textless_counts: dict[str, int] = {}
        self._started = time.monotonic()
        self._replies: deque[tuple[str, int, float]] = deque(maxlen=_MOST_REPEATS)

    async def parts(self, locator: str) -> body.Part | None:
        """The structure of a mail, or None if it has been deleted."""
        raise NotImplementedError

    async def download(self, locator: str) -> bytes:
        """The content of a part, with its transfer encoding undone."""
        raise NotImplementedError

    async def look_up(self, message_id: str) -> Headers | None:
        """A mail that was received earlier."""
        raise NotImplementedError

    async def submit(self, recipient: str, mail: bytes) -> float | None:
        """Send `mail`. Return the time of submission by the mailbox server's clock, if it reports one."""
        raise NotImplementedError

    def setting(self, name: str) -> str:
        return settings.text(f"{self.prefix}_{name}")

    def configure(self) -> None:
        if not re.fullmatch(ADDRESS, self.address):
            raise BridgeError("refused", f"{self.prefix}_ADDRESS must be an address such as bot@example.org")

    def announce(self) -> None:
        owner = re.search(ADDRESS, self.setting("OWNER"))
        self.ready(owner_chat=owner[0].lower() if owner else None)

    def warn(self, detail: str) -> None:
        """Something that `tieline doctor` should show, though the channel works."""
        log.warning("%s", detail)
        self.emit(Health(state="running", detail=detail))

    async def take(self, headers: Headers, locator: str, received_at: float) -> None:
        """Deliver a new mail, or say why not. Nothing in a mail can make this fail."""
        if sender.is_bounce(headers):
            await self._report_bounce()
        if not (person := self._person(headers)):
            return
        message = Message(
            chat=person,
            sender=person,
            msg_id=headers.id,
            thread=headers.thread,
            reply_to=headers.reply_to,
            sent_at=choose_sent_at(received_at, headers.sent_at),
        )
        try:
            self._remember(message, headers.as_parent())
            if root := await self.parts(locator):
                await self._read(message, headers, root)
        except Exception as error:
            if isinstance(error, BridgeError) and error.kind not in ("refused", None):
                raise
            message.files = [File(name="The mail's text", error=f"It could not be read: {error!s:.200}")]
        if message.is_empty:
            message.unsupported_content = "mail"
        if self._is_textless_loop(message, headers) or (headers.answers_us and self._is_loop(message)):
            self.warn(f"Ignored a mail from {person}: it keeps giving the same reply, as a robot would.")
        else:
            await self.deliver(message)

    async def _report_bounce(self) -> None:
        """Seldom and in our own words, since a bounce may be forged, or be this very notice's."""
        if abs(time.time() - self.cursor.get("bounced", 0)) > _BOUNCE_SECONDS:
            await self.deliver(Gap(detail=_BOUNCED.format(self.address)))
            self.cursor.save(bounced=time.time())

    def _person(self, headers: Headers) -> str | None:
        claim = sender.claimed(headers) or repr(headers.first("From")[:80])
        if reason := "it is tieline's own" if headers.is_ours else sender.why_automatic(headers):
            log.info("Ignored a mail from %s: %s.", claim, reason)
            return None
        server = self.setting("AUTHSERV_ID").lower().rstrip(";")
        try:
            return sender.vouched(headers, self.address, server, f"{self.prefix}_AUTHSERV_ID")
        except sender.Unvouched as why:
            self.warn(f"Refused a mail that claims to be from {claim}: {why}.")
            return None

    async def _read(self, message: Message, headers: Headers, root: body.Part) -> None:
        texts, attached, files, room = [], [], [], MOST_TEXT_BYTES
        parts = list(body.leaves(root))
        if left_out := parts[_MOST_PARTS:]:
            files.append(
                File(name=left_out[0].name, error=f"Only a mail's first {_MOST_PARTS} parts are read.")
            )
        for part in parts[:_MOST_PARTS]:
            is_read = (part.is_text or part.mime == "message/rfc822") and part.size <= room
            if is_read:
                room -= part.size
                content = await self.download(part.locator)
                if part.is_text:
                    texts.append(body.text_of(part.head, content))
                else:
                    attached.append(body.text_of_attached(content))
            if part.size > MOST_FILE_BYTES * 1.4:  # As base64.
                files.append(File(name=part.name, error="It is larger than 50 MB."))
            elif not (is_read and part.is_text):
                files.append(File(name=part.name, mime=part.mime, ref=f"{part.locator}/{part.name}"))
        subject = headers.subject
        is_forward = bool(quoting.FORWARD_SUBJECT.match(subject))
        stored = self._fingerprints.get(headers.reply_to or "")
        text, passages = quoting.split(
            "\n".join(texts),
            is_forward=is_forward and not attached,
            our_address=self.address if headers.answers_us else None,
            our_text=Fingerprint(*stored) if stored else None,
        )
        context = [passage for passage in (*passages, *attached) if passage]
        is_typed = not (is_forward or headers.references or quoting.is_borrowed(subject, context))
        if is_typed and not text.startswith((subject, "/", "!")):  # A command has to come first.
            text = f"{subject}\n\n{text}".rstrip()
        message.text, message.files = text, files
        message.context = [Quote(text=passage) for passage in context]

    def _is_loop(self, message: Message) -> bool:
        """Some automatic replies carry no header that says so."""
        reply = (message.sender, hash(message.text), (time.monotonic() - self._started) // _REPEAT_SECONDS)
        is_repeat = self._replies.count(reply) == _MOST_REPEATS
        self._replies.append(reply)
        return is_repeat and len(message.text) > _LONGEST_ANSWER and not message.files

    def _is_textless_loop(self, message: Message, headers: Headers) -> bool:
        """Count a sender's consecutive mails with no typed text, at any interval. Each gets a reply."""
        has_input = message.text.strip() or any(file.ref for file in message.files)
        is_forward = message.context and not headers.answers_us
        count = 0 if has_input or is_forward else self._textless_counts.get(message.sender, 0) + 1
        remember(self._textless_counts, message.sender, count, _REMEMBERED)
        return count > _MOST_REPEATS

    def _remember(self, message: Message, parent: Parent) -> None:
        for name in filter(None, (message.msg_id, message.thread)):
            remember(self._parents, f"{message.chat} {name}", parent, _REMEMBERED)

    async def send(self, op: ops.Send) -> ops.SendResult:
        return await self._write_to(op, Content(op.text) if op.plain else Content(op.alt or "", op.text))

    async def send_file(self, op: ops.SendFile) -> ops.SendResult:
        return await self._write_to(
            op, Content(op.caption, file=await uploads.read(op.path, MOST_FILE_BYTES))
        )

    async def fetch(self, op: ops.Fetch) -> Path:
        locator, _, name = op.ref.partition("/")
        return await self.save_download(name, await self.download(locator))

    async def _write_to(self, op: ops.Send | ops.SendFile, content: Content) -> ops.SendResult:
        if not re.fullmatch(ADDRESS, op.chat):
            raise BridgeError("refused", f"{op.chat[:80]!r} is not a mail address")
        if op.thread and not is_id(op.thread):
            raise BridgeError("refused", "a mail thread is a Message-ID, without its angle brackets")
        message_id = our_id(op.key or os.urandom(16).hex(), op.thread, self.address)
        remember(self._fingerprints, message_id, compute_fingerprint(content.text), _REMEMBERED)
        self._fingerprints.save()
        sent_at = await self.submit(
            op.chat, compose(self.address, op.chat, message_id, await self._parent(op), content)
        )
        return ops.SendResult(msg_id=message_id, sent_at=sent_at)

    async def _parent(self, op: ops.Op) -> Parent | None:
        name = op.reply_to if op.reply_to and is_id(op.reply_to) else op.thread
        if not name:
            return None
        if parent := self._parents.get(f"{op.chat.lower()} {name}"):
            return parent
        try:
            headers = await self.look_up(name)
        except BridgeError:
            headers = None  # The subject is not worth holding up the answer.
        if headers:
            return headers.as_parent()
        return Parent("your mail", list(dict.fromkeys([op.thread or name, name])))
