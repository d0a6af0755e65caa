"""One read-only connection to the mailbox. IMAPClient blocks, so each exchange runs on a thread."""

import asyncio
import contextlib
import os
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from datetime import datetime
from email.message import Message
from typing import Any

import servers
from imapclient import IMAPClient, exceptions

from tieline_common.mail.body import Part
from tieline_common.mail.headers import Headers
from tieline_protocol.errors import BridgeError
from tieline_protocol.kit import scaled

_TEMPORARY = ("[UNAVAILABLE]", "[LIMIT]", "[INUSE]", "[SERVERBUG]", "Too many simultaneous")


class Mailbox:
    client: Any
    validity: int
    last_uid: int

    def __init__(self) -> None:
        self._server = servers.Server.of("imap")
        self.folder = os.environ.get("EMAIL_FOLDER") or "INBOX"
        self.account = f"{servers.login()[0]} {self.folder}"

    async def call[T](self, action: Callable[..., T], *arguments: object) -> T:
        try:
            return await asyncio.to_thread(action, *arguments)
        except (OSError, exceptions.IMAPClientError) as error:
            cause = error.__context__ if isinstance(error, exceptions.LoginError) else error
            is_temporary = any(code in str(error) for code in _TEMPORARY)
            if is_temporary or isinstance(cause, OSError | exceptions.IMAPClientAbortError):
                raise self._server.unreachable(error) from None
            if isinstance(error, exceptions.LoginError):
                raise self._server.bad_login(error) from None
            raise BridgeError(None, f"{self._server.host}: {error}") from None

    def open(self) -> None:
        server, (user, password) = self._server, servers.login()
        self.client = client = IMAPClient(
            server.host,
            server.port,
            ssl=server.starts_with_tls,
            ssl_context=servers.tls(),
            timeout=scaled(30),
        )
        # The library writes a search in pieces, and the last would wait 40 ms for an acknowledgement.
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if server.needs_starttls(client.has_capability("STARTTLS")):
            client.starttls(servers.tls())
        (client.login if (user + password).isascii() else client.plain_login)(user, password)
        if self.folder != "INBOX" and not client.folder_exists(self.folder):
            raise BridgeError("refused", f"there is no folder {self.folder!r}: see EMAIL_FOLDER")
        status = client.select_folder(self.folder, readonly=True)
        self.validity = status[b"UIDVALIDITY"]
        self.last_uid = status[b"UIDNEXT"] - 1 if b"UIDNEXT" in status else max(client.search(), default=0)

    def close(self) -> None:
        with contextlib.suppress(AttributeError, OSError):  # It may never have opened.
            self.client.shutdown()

    def uids_after(self, uid: int) -> list[int]:
        self.client.noop()  # A search need not see what came since the last command.
        found = self.client.search(["UID", f"{uid + 1}:*"])
        return sorted(each for each in found if each > uid)  # `*` is the last mail, however old.

    def headers(self, uids: list[int]) -> list[tuple[int, float, Headers]]:
        """Each mail's UID, time of arrival and headers."""
        mails = self.client.fetch(uids, ["INTERNALDATE", "BODY.PEEK[HEADER]"])
        return [
            (uid, (mail[b"INTERNALDATE"] or datetime.now()).timestamp(), _headers(mail[b"BODY[HEADER]"]))
            for uid, mail in sorted(mails.items())
            if b"BODY[HEADER]" in mail  # A server also reports other mails' flags, unasked.
        ]

    def look_up(self, message_id: str) -> Headers | None:
        uids = self.client.search(["HEADER", "Message-ID", f"<{message_id}>"])
        return next((headers for _, _, headers in self.headers(uids[:1])), None)

    def parts(self, uid: int) -> Part | None:
        if not (mail := self.client.fetch([uid], ["BODYSTRUCTURE"]).get(uid)):
            return None
        structure = mail[b"BODYSTRUCTURE"]
        items = [f"BODY.PEEK[{_head_of(section)}]" for section in _sections(structure, "")]
        heads = self.client.fetch([uid], items)[uid]

        def build(node: Any, section: str) -> Part:
            if children := _children(node, section):
                head = Headers(f"Content-Type: multipart/{node[1].decode()}").mime
                return Part(head, children=[build(*child) for child in children])
            head = _headers(heads[f"BODY[{_head_of(section)}]".encode()]).mime
            encoding = node[5].decode().lower().replace("/", "")
            return Part(head, f"{self.validity} {uid} {section or 1} {encoding}", node[6])

        return build(structure, "")

    def download(self, locator: str) -> bytes:
        validity, uid, section, encoding = locator.split(" ", 3)
        mail = self.client.fetch([uid], [f"BODY.PEEK[{section}]"]).get(int(uid))
        if not mail or int(validity) != self.validity:
            raise BridgeError("refused", "the mail is no longer in the mailbox")
        part = Message()
        part["Content-Transfer-Encoding"] = encoding
        part.set_payload((mail[f"BODY[{section}]".encode()] or b"").decode("ascii", "surrogateescape"))
        content = part.get_payload(decode=True)
        assert isinstance(content, bytes)
        return content


@contextlib.asynccontextmanager
async def connect() -> AsyncIterator[Mailbox]:
    with contextlib.closing(Mailbox()) as mailbox:
        await mailbox.call(mailbox.open)
        yield mailbox


def _headers(raw: bytes | None) -> Headers:
    return Headers((raw or b"").decode(errors="replace"))


def _children(node: Any, section: str) -> list[tuple[Any, str]]:
    parts = node[0] if node.is_multipart else []
    return [(child, f"{section}.{number}".lstrip(".")) for number, child in enumerate(parts, 1)]


def _sections(node: Any, section: str) -> Iterator[str]:
    """Of each part that has content. A mail that is a single part has the section ""."""
    if not node.is_multipart:
        yield section
    for child in _children(node, section):
        yield from _sections(*child)


def _head_of(section: str) -> str:
    return f"{section}.MIME" if section else "HEADER"
