"""What the fakes of mail share: people's clients, and the mailbox that their mail arrives in."""

import email
import email.policy
import itertools
import time
from dataclasses import dataclass, field
from email.header import Header
from email.message import EmailMessage
from email.utils import formatdate

from tests.fakes.platform import Place, Platform, Post

OWNER, BOT, SERVER = "pat@owner.test", "bot@agent.test", "mx.agent.test"
_NUMBERS = itertools.count(1)


def new_id():
    return f"<{next(_NUMBERS)}.{time.time_ns()}@client.test>"


def letter(text, *, sender=OWNER, answers=None, files=None, html=None, **headers):
    """A mail to the bot, as its server stores it. `headers` replace the usual ones, and None omits one."""
    domain = sender.rpartition("@")[2]
    usual = {
        "Authentication-Results": f"{SERVER}; dkim=pass header.d={domain}; dmarc=pass header.from={domain}",
        "From": f"Someone <{sender}>",
        "To": BOT,
        "Subject": "".join(text.split()[:1]),
        "Date": formatdate(),
        "Message-ID": new_id(),
    }
    if answers:
        chain = f"{answers.get('References', '')} {answers['Message-ID']}".strip()
        subject = f"Re: {answers.get('Subject', '').removeprefix('Re: ')}"
        subject = Header(subject, maxlinelen=900).encode()
        usual |= {"Subject": subject, "In-Reply-To": answers["Message-ID"], "References": chain}
    content = EmailMessage(email.policy.SMTP)
    content.set_content(text)
    if html:
        content.add_alternative(html, subtype="html")
    for name, data in (files or {}).items():
        content.add_attachment(data, maintype="application", subtype="octet-stream", filename=name)
    chosen = usual | {name.replace("_", "-"): value for name, value in headers.items()}
    head = "".join(f"{name}: {value}\r\n" for name, value in chosen.items() if value is not None)
    return head.encode() + content.as_bytes()


def with_body(body, content_type, encoding="8bit", **how):
    """A `letter` whose body is exactly these bytes."""
    head = letter("", **how).partition(b"Content-Type:")[0]
    return (
        head
        + f"Content-Type: {content_type}\r\nContent-Transfer-Encoding: {encoding}\r\n\r\n".encode()
        + body
    )


def parse(raw):
    return email.message_from_bytes(raw, policy=email.policy.SMTP)


def text_of(mail):
    return mail.get_body(["plain"]).get_content().replace("\r\n", "\n").removesuffix("\n")


def files_of(mail):
    return {part.get_filename(): part.get_payload(decode=True) for part in mail.iter_attachments()}


class Entity:
    """A mail or a part of one, as the bytes that a server keeps."""

    def __init__(self, raw):
        head, _, self.body = (b"\r\n" + raw).partition(b"\r\n\r\n")
        self.head = head[2:] + b"\r\n\r\n"
        self.mime = email.message_from_string(self.head.decode(errors="replace"))
        self.children = []
        if self.mime.get_content_maintype() == "multipart":
            pieces = (b"\r\n" + self.body).split(b"\r\n--" + self.mime.get_boundary().encode())[1:-1]
            self.children = [Entity(piece.partition(b"\r\n")[2]) for piece in pieces]

    def at(self, section):
        for number in section.split("."):
            self = self.children[int(number) - 1] if self.children else self
        return self


@dataclass
class Stored:
    number: int
    raw: bytes
    arrived: float
    folder: str = "inbox"
    keywords: set = field(default_factory=set)

    def __post_init__(self):
        self.entity = Entity(self.raw)


class FakeMail(Platform):
    owner, stranger, bot, other_bot = OWNER, "sam@stranger.test", BOT, "mailer-daemon@owner.test"
    secrets = ("correct-horse-battery",)
    lacks = frozenset({"groups", "threads", "key", "read", "react", "menu"})

    def __init__(self):
        self.mails = []
        self.bodies_read = 0
        self._latest = {}  # The last mail of each thread, as its correspondent sees it.
        self._sources = {}
        super().__init__()

    def settings(self, prefix):
        return {f"{prefix}_ADDRESS": BOT, f"{prefix}_AUTHSERV_ID": SERVER, f"{prefix}_OWNER": OWNER}

    def private_chat(self, person):
        return Place(person, f"<first.{person}>")

    def new_thread(self):
        return Place(self.owner, new_id())

    def publish(self, post, mention, **how):
        parent = self._latest.get(post.place)
        how = ({"answers": parent} if parent else {"Message_ID": post.place.thread}) | how
        raw = self._sources[post] = letter(post.text, sender=post.sender, files=post.files, **how)
        self._latest[post.place] = parse(raw)
        self.arrive(raw)

    def build_reply_details(self, parent):
        return {"answers": parent.raw or parse(self._sources[parent])}

    def publish_again(self, post):
        self.arrive(self._sources[post])

    def arrive(self, raw, folder="inbox", ago=0):
        with self.changed:
            self.mails.append(stored := Stored(len(self.mails) + 1, raw, self.now() - ago, folder))
            self.changed.notify_all()
        return stored

    def count_download(self, entity):
        self.bodies_read += 1
        self.downloads += bool(entity.mime.get_filename())

    def accept(self, sender, recipients, raw):
        """Enter a mail of the bot's, having held it to RFC 5322 and RFC 3834."""
        mail = parse(raw)
        assert raw.isascii()
        assert all(len(line) <= 998 and not {*b"\r\n"} & {*line} for line in raw.split(b"\r\n"))
        assert not [part.defects for part in mail.walk() if part.defects]
        assert (sender, [sender], recipients) == (BOT, mail.get_all("From"), mail.get_all("To"))
        assert mail["Date"].datetime and not mail["Message-ID"].defects
        assert mail["Auto-Submitted"] == ("auto-replied" if mail["In-Reply-To"] else "auto-generated")
        place = Place(recipients[0], f"{mail.get('References', '')} {mail['Message-ID']}".split()[0])
        self._latest[place] = mail
        return self.record(Post(mail["Message-ID"], place, BOT, text_of(mail), files_of(mail), raw=mail))
