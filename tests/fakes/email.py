"""An IMAP server (RFC 3501, 2177) and a submission server (RFC 6409, 4954), for one mailbox."""

import contextlib
import imaplib
import re
import shlex
import socket
import socketserver
import threading
from base64 import b64decode
from datetime import datetime

from tests.fakes.http import Drop
from tests.fakes.mail import BOT, FakeMail
from tests.fakes.network import DelayQueue


class FakeEmail(FakeMail):
    """With `tls`, both servers offer STARTTLS and take no login without it."""

    lacks = FakeMail.lacks | {"find", "rate_limits"}

    def __init__(self, tls=None):
        super().__init__()
        self.tls, self.can_idle, self.most_bytes = tls, True, 10_000_000
        self.validity, self.first_uid = 7, 100
        self.logins = 0
        self.sessions, self.errors = set(), []
        self.imap, self.smtp = _Server(self, _Imap), _Server(self, _Smtp)

    def env(self):
        return self.settings("EMAIL") | {
            "EMAIL_PASSWORD": self.secrets[0],
            "EMAIL_IMAP_SERVER": f"imap://127.0.0.1:{self.imap.server_address[1]}",
            "EMAIL_SMTP_SERVER": f"smtp://127.0.0.1:{self.smtp.server_address[1]}",
        }

    def refusal(self, fault):
        return "451 4.3.0 Try again later"

    def is_listening(self):
        return any(session.is_idle and not session.is_silent for session in self.sessions)

    def go_silent(self):
        with self.changed:
            for session in self.sessions:
                session.is_silent = True

    def revoke(self):
        super().revoke()
        self.hang_up()

    def hang_up(self):
        with self.changed:
            for session in self.sessions:
                with contextlib.suppress(OSError):
                    session.request.shutdown(socket.SHUT_RDWR)

    def arrive(self, raw, **how):
        with self.changed:
            stored = super().arrive(raw, **how)
            for session in self.sessions:
                if session.is_idle:
                    with contextlib.suppress(OSError):
                        session.report()
        return stored

    def close(self):
        for server in (self.imap, self.smtp):
            server.shutdown()
            server.server_close()
        self.hang_up()
        super().close()
        if self.errors:
            raise self.errors[0]


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 256

    def __init__(self, fake, session):
        super().__init__(("127.0.0.1", 0), session)
        self.fake = fake
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()


class _Session(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True
    is_idle = is_silent = is_secure = is_logged_in = False

    def handle(self):
        self.fake = self.server.fake
        self._outbound_delay = DelayQueue(self.fake.network)
        with self.fake.changed:
            self.fake.sessions.add(self)
        try:
            self.say(self.greeting)
            while True:
                command = self.line().decode().removesuffix("\r\n")
                self.fake.network.delay_caller()
                self.serve(command)
        except Drop, OSError:
            pass
        except Exception as error:
            self.fake.errors.append(error)
        finally:
            with self.fake.changed:
                self.fake.sessions.discard(self)
            self.rfile.close()
            self.request.close()

    def line(self):
        while (line := self.rfile.readline()) and self.is_silent:
            pass
        if not line.endswith(b"\r\n"):
            raise Drop
        return line

    def say(self, line):
        if not self.is_silent:
            data = (line if isinstance(line, bytes) else line.encode()) + b"\r\n"
            self._outbound_delay.submit(lambda: self.request.sendall(data))

    @property
    def awaits_tls(self):
        return self.fake.tls and not self.is_secure

    def start_tls(self):
        self._outbound_delay.wait_until_empty()
        self.request = self.fake.tls.wrap_socket(self.request, server_side=True)
        self.rfile, self.is_secure = self.request.makefile("rb"), True

    def log_in(self, user, password):
        assert not self.awaits_tls, "a password in the clear"
        self.fake.logins += 1
        self.is_logged_in = (user, password) == (BOT, self.fake.secrets[0]) and not self.fake.revoked
        return self.is_logged_in


class _Imap(_Session):
    greeting = "* OK ready"
    known = None  # How many mails the client has been told of. It can see no others.

    def serve(self, line):
        tag, command, *arguments = shlex.split(line)
        if command == "UID":
            command = f"UID_{arguments.pop(0)}"
        if command == "STARTTLS" and self.awaits_tls:
            self.say(f"{tag} OK go on")
            return self.start_tls()
        assert self.is_logged_in or command in ("CAPABILITY", "LOGIN"), command
        with self.fake.changed:
            status = getattr(self, f"do_{command}")(*arguments)
            self.fake.changed.notify_all()
        if command == "IDLE":
            assert self.line() == b"DONE\r\n"
            self.fake.network.delay_caller()
            with self.fake.changed:
                self.is_idle = False
        return self.say(f"{tag} {status or 'OK done'}")

    def report(self):
        if self.known != len(self.fake.mails):
            self.known = len(self.fake.mails)
            self.say(f"* {self.known} EXISTS")

    def visible(self):
        return {self.fake.first_uid + mail.number: mail for mail in self.fake.mails[: self.known]}

    def do_CAPABILITY(self):
        extras = " IDLE" * self.fake.can_idle + " STARTTLS LOGINDISABLED" * bool(self.awaits_tls)
        self.say(f"* CAPABILITY IMAP4rev1{extras}")

    def do_LOGIN(self, user, password):
        return None if self.log_in(user, password) else "NO [AUTHENTICATIONFAILED] Authentication failed."

    def do_LIST(self, reference, pattern):
        if pattern == "INBOX":
            self.say('* LIST () "/" INBOX')

    def do_EXAMINE(self, folder):
        assert folder == "INBOX"
        self.report()
        self.say(f"* OK [UIDVALIDITY {self.fake.validity}] valid")
        self.say(f"* OK [UIDNEXT {self.fake.first_uid + self.known + 1}] next")
        return "OK [READ-ONLY] done"

    def do_NOOP(self):
        self.report()

    def do_IDLE(self):
        assert self.fake.can_idle
        self.say("+ idling")
        self.is_idle = True
        self.report()

    def do_UID_SEARCH(self, *criteria):
        mails = self.visible()
        match criteria:
            case ("UID", span):
                first = min(int(span.removesuffix(":*")), max(mails, default=0))  # A range has no direction.
                found = [uid for uid in mails if uid >= first]
            case ("SINCE", day):
                since = datetime.strptime(day, "%d-%b-%Y").timestamp()
                found = [uid for uid, mail in mails.items() if mail.arrived >= since]
            case ("HEADER", name, value):
                found = [uid for uid, mail in mails.items() if value in mail.entity.mime.get(name, "")]
        self.say(" ".join(["* SEARCH", *map(str, found)]))
        self.report()

    def do_UID_FETCH(self, uids, *items):
        mails = self.visible()
        for uid in filter(mails.get, map(int, uids.split(","))):
            values = b" ".join(self.item(mails[uid], item.strip("()")) for item in items)
            self.say(b"* %d FETCH (UID %d %s)" % (mails[uid].number, uid, values))

    def item(self, mail, name):
        if name == "INTERNALDATE":
            return f"{name} {imaplib.Time2Internaldate(mail.arrived)}".encode()
        if name == "BODYSTRUCTURE":
            return f"{name} {_structure(mail.entity)}".encode()
        section = re.fullmatch(r"BODY\.PEEK\[(HEADER|[\d.]+(\.MIME)?)\]", name)[
            1
        ]  # Only PEEK leaves it unread.
        if section == "HEADER":
            data = mail.entity.head
        elif section.endswith(".MIME"):
            data = mail.entity.at(section.removesuffix(".MIME")).head
        else:
            self.fake.count_download(entity := mail.entity.at(section))
            data = entity.body
        return b"BODY[%s] {%d}\r\n%s" % (section.encode(), len(data), data)


def _structure(entity):
    maintype, subtype = entity.mime.get_content_type().split("/")
    if entity.children:
        return f'({"".join(map(_structure, entity.children))} "{subtype}")'
    encoding, lines = entity.mime.get("Content-Transfer-Encoding", "7bit"), entity.body.count(b"\n")
    tail = f" {lines}" if maintype == "text" else ""
    if (maintype, subtype) == ("message", "rfc822"):
        tail = f" ({' '.join(['NIL'] * 10)}) {_structure(type(entity)(entity.body))} {lines}"
    return f'("{maintype}" "{subtype}" NIL NIL NIL "{encoding}" {len(entity.body)}{tail})'


class _Smtp(_Session):
    greeting = "220 fake ESMTP"
    sender, recipients = None, ()

    def serve(self, line):
        command, _, argument = line.partition(" ")
        if command in ("MAIL", "RCPT", "DATA") and not self.is_logged_in:
            self.say("530 5.7.0 Authentication required")
        else:
            getattr(self, f"do_{command}")(argument)

    def do_EHLO(self, name):
        extension = "STARTTLS" if self.awaits_tls else "AUTH PLAIN"
        self.say(f"250-fake\r\n250-SIZE {self.fake.most_bytes}\r\n250 {extension}")

    def do_STARTTLS(self, _):
        self.say("220 go on")
        self.start_tls()

    def do_AUTH(self, argument):
        _, user, password = b64decode(argument.removeprefix("PLAIN ")).decode().split("\0")
        self.say("235 2.7.0 welcome" if self.log_in(user, password) else "535 5.7.8 Bad credentials")

    def do_MAIL(self, argument):
        self.sender, self.recipients = re.fullmatch("FROM:<(.+)>", argument)[1], []
        self.say("250 OK")

    def do_RCPT(self, argument):
        recipient = re.fullmatch("TO:<(.+)>", argument)[1]
        if not recipient.endswith(".test"):
            return self.say("550 5.1.1 No such user")
        self.recipients.append(recipient)
        return self.say("250 OK")

    def do_DATA(self, _):
        self.say("354 go on")
        raw = b"".join(line.removeprefix(b".") for line in iter(self.line, b".\r\n"))
        assert len(raw) <= self.fake.most_bytes
        self.fake.network.delay_caller()
        with self.fake.changed:
            status = self.fake.attempt_send(lambda: self.fake.accept(self.sender, self.recipients, raw))
        self.say(status if isinstance(status, str) else "250 queued")

    def do_QUIT(self, _):
        raise Drop
