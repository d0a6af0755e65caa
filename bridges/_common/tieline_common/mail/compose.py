"""Writes a mail."""

import email.policy
from email.message import EmailMessage
from email.utils import formatdate
from typing import NamedTuple

from tieline_common.http import Upload
from tieline_common.mail.headers import Parent
from tieline_common.mail.quoting import REPLY_SUBJECT

_POLICY = email.policy.SMTP.clone(cte_type="7bit")
_LONGEST_SUBJECT = 70


class Content(NamedTuple):
    text: str
    html: str | None = None
    file: Upload | None = None


def compose(sender: str, recipient: str, message_id: str, parent: Parent | None, content: Content) -> bytes:
    mail = EmailMessage(_POLICY)
    mail["Subject"] = _inert(_subject(parent, content))
    mail["Date"] = formatdate(localtime=True)
    mail["Auto-Submitted"] = "auto-replied" if parent else "auto-generated"
    mail["X-Auto-Response-Suppress"] = "All"
    mail.set_content(content.text, cte="quoted-printable")
    if content.html:
        mail.add_alternative(content.html, subtype="html", cte="quoted-printable")
    if content.file:
        name, data, mime = content.file
        # A part of the type `message` may not be in base64, and any other encoding would change the file.
        maintype, subtype = ("application/octet-stream" if mime.startswith("message/") else mime).split("/")
        mail.add_attachment(data, maintype=maintype, subtype=subtype, filename=_inert(name))
    # The library would encode an id that is too long for one line, and no client could match it.
    head = [f"From: {sender}", f"To: {recipient}", f"Message-ID: <{message_id}>"]
    if parent:
        references = [f"<{reference}>" for reference in parent.references]
        head += [f"In-Reply-To: {references[-1]}", "References: " + "\r\n ".join(references)]
    return "\r\n".join([*head, ""]).encode() + mail.as_bytes()


def _subject(parent: Parent | None, content: Content) -> str:
    if parent:
        return parent.subject if REPLY_SUBJECT.match(parent.subject) else f"Re: {parent.subject}"
    first_line = content.text.strip().partition("\n")[0] or (content.file.name if content.file else "")
    return first_line if len(first_line) <= _LONGEST_SUBJECT else f"{first_line[:_LONGEST_SUBJECT]}…"


def _inert(text: str) -> str:
    """The library decodes an encoded word in a value, line breaks and all."""
    return " ".join(text.split()).replace("=?", "= ?")
