"""A mail's parts: which are its text and which are files, and what the text says."""

import email
import mimetypes
from collections.abc import Iterator, Sequence
from email.message import Message
from email.utils import collapse_rfc2231_value
from typing import NamedTuple

import webencodings

from tieline_common.mail import html_text
from tieline_common.mail.headers import POLICY, decoded

_SIGNATURES = ("application/pgp-signature", "application/pkcs7-signature", "application/x-pkcs7-signature")
_MEANT = {"us-ascii": "utf-8", "gb2312": "gb18030", "gbk": "gb18030"}  # Each extends its label.


class Part(NamedTuple):
    """A node of the MIME tree as the server describes it. `locator` says where to download its content."""

    head: Message
    locator: str = ""
    size: int = 0
    children: Sequence[Part] = ()

    @property
    def mime(self) -> str:
        return self.head.get_content_type()

    @property
    def name(self) -> str:
        return decoded(self.head.get_filename("")) or f"part{mimetypes.guess_extension(self.mime) or ''}"

    @property
    def is_text(self) -> bool:
        is_attached = self.head.get_filename() or self.head.get_content_disposition() == "attachment"
        return self.mime in ("text/plain", "text/html") and not is_attached


def leaves(part: Part) -> Iterator[Part]:
    """The parts that a reader is shown. Of a text in several forms, that is the plain one."""
    if not part.children:
        if part.mime not in _SIGNATURES and part.size:
            yield part
        return
    forms = [list(leaves(child)) for child in part.children]
    if part.mime != "multipart/alternative":
        yield from (leaf for form in forms for leaf in form)
        return
    texts = [[leaf for leaf in form if leaf.is_text] for form in forms]
    # Some clients leave the plain form blank.
    yield from next(
        (text for text in texts if sum(leaf.size for leaf in text) > 2), next(filter(None, texts), [])
    )
    yield from (leaf for form in forms for leaf in form if not leaf.is_text)


def text_of(head: Message, content: bytes) -> str:
    # By the labels that browsers know. Python's own codecs include some that take minutes over a megabyte.
    charset = head.get_content_charset("")
    encoding = webencodings.lookup(_MEANT.get(charset, charset)) or webencodings.UTF8
    text: str = webencodings.decode(content, encoding)[0].replace("\r\n", "\n")
    if head.get_content_type() == "text/html":
        return html_text.text_of(text)
    if _parameter(head, "format") == "flowed":
        return _unflowed(text, deletes_space=_parameter(head, "delsp") == "yes")
    return text


def text_of_attached(raw: bytes) -> str:
    """A mail that was forwarded as an attachment."""
    mail = email.message_from_bytes(raw, policy=POLICY)
    lines = [f"{name}: {decoded(str(mail[name]))}" for name in ("From", "Date", "Subject") if name in mail]
    text = next((part for part in mail.walk() if Part(part).is_text), None)
    content = text.get_payload(decode=True) if text else None
    return "\n".join([*lines, "", text_of(text, content) if text and isinstance(content, bytes) else ""])


def _parameter(head: Message, name: str) -> str:
    return collapse_rfc2231_value(head.get_param(name, "")).lower()


def _unflowed(text: str, *, deletes_space: bool) -> str:
    """Joins the lines that the client wrapped (RFC 3676)."""
    pieces: list[str] = []
    open_depth = None
    for line in text.split("\n"):
        depth = len(line) - len(line.lstrip(">"))
        words = line[depth:].removeprefix(" ")
        if depth != open_depth or words == "-- ":
            pieces.append("\n" + ">" * depth + " " * bool(depth))
        open_depth = depth if words.endswith(" ") and words != "-- " else None
        pieces.append(words[:-1] if deletes_space and open_depth is not None else words)
    return "".join(pieces).removeprefix("\n")
