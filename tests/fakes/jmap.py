"""A JMAP server for one account: mail and submission (RFC 8620, 8621), and calendars with their alerts."""

import contextlib
import json
import socket
import threading
from datetime import UTC, datetime, timedelta
from email.message import Message
from urllib.parse import parse_qsl, urlsplit

from tests.fakes.http import Response
from tests.fakes.mail import BOT, FakeMail
from tests.fakes.network import DelayQueue
from tests.fakes.platform import Fault

CORE, MAIL, SUBMISSION, CALENDARS = (
    f"urn:ietf:params:jmap:{name}" for name in ("core", "mail", "submission", "calendars")
)
_CAPABILITY = {
    "Identity": SUBMISSION,
    "EmailSubmission": SUBMISSION,
    "Calendar": CALENDARS,
    "CalendarEvent": CALENDARS,
}
_MOST_IN_GET, _MOST_IN_PAGE = 20, 5  # Small, so that tests cross them.


def local(timestamp):
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%dT%H:%M:%S}"


class _Error(Exception):
    pass


class FakeJmap(FakeMail):
    def __init__(self):
        self.can_push, self.can_expand, self.oldest_state, self.session_changes = True, True, 0, {}
        self.calendar = {"id": "home", "isSubscribed": True}
        self.events, self.blobs = {}, {}
        self._push = _EventSource(self)
        super().__init__()

    def env(self):
        return self.settings("JMAP") | {"JMAP_URL": self.http.url, "JMAP_TOKEN": self.secrets[0]}

    def refusal(self, fault):
        if fault is Fault.RATE_LIMIT:
            return Response({}, 429, {"Retry-After": self.retry_after})
        return Response(b"Bad gateway", 502)

    def is_listening(self):
        return bool(self._push.streams)

    def go_silent(self):
        with self.changed:
            super().go_silent()
            self._push.streams.clear()

    def revoke(self):
        super().revoke()
        self._push.hang_up()

    def close(self):
        self._push.close()
        super().close()

    def arrive(self, raw, **how):
        with self.changed:
            stored = super().arrive(raw, **how)
            self._changed("Email", len(self.mails))
        return stored

    def add_event(self, uid, start, *, days=1, **properties):
        """An event in UTC, on `days` days in a row. By default it alerts ten minutes before."""
        alerts = {"a1": {"@type": "Alert", "trigger": {"@type": "OffsetTrigger", "offset": "-PT10M"}}}
        event = {"id": uid, "uid": uid, "title": uid, "start": local(start), "timeZone": "Etc/UTC"}
        event |= {"duration": "PT1H", "calendarIds": {"home": True}, "alerts": alerts} | properties
        with self.changed:
            self.events[uid] = event | {"days": days}
            self._changed("CalendarEvent", self._calendar_state)

    def push_alert(self, uid, occurrence=None):
        alert = {"@type": "CalendarAlert", "accountId": "me", "calendarEventId": uid, "uid": uid}
        with self.changed:
            alert |= {"recurrenceId": occurrence, "alertId": "a1"}
            self._push.send("CalendarAlert", "calendarAlert", alert)

    def _changed(self, kind, state):
        self._push.send(kind, "state", {"@type": "StateChange", "changed": {"me": {kind: str(state)}}})

    @property
    def _calendar_state(self):
        return str(hash(repr(self.events)))

    def handle(self, request):
        if request.path == "/.well-known/jmap":
            return Response(b"", 301, {"Location": "/session"})
        if self.revoked or request.headers["Authorization"] != f"Bearer {self.secrets[0]}":
            return Response({"status": 401}, 401)
        match request.method, *request.path.split("/")[1:]:
            case "GET", "session":
                return Response(self._session() | self.session_changes)
            case "GET", "download", "me", blob, _:
                return self._download(blob)
            case "POST", "upload", "me":
                self.blobs[blob := f"u{len(self.blobs)}"] = request.body
                return Response({"accountId": "me", "blobId": blob, "size": len(request.body)}, 201)
            case "POST", "api" if request.headers.get_content_type() == "application/json":
                return self._api(**json.loads(request.body))
        return Response({"status": 404}, 404)

    def _session(self):
        core = {"maxSizeUpload": 10_000_000, "maxObjectsInGet": _MOST_IN_GET}
        return {
            "capabilities": {CORE: core, MAIL: {}, SUBMISSION: {}, CALENDARS: {}},
            "primaryAccounts": dict.fromkeys((MAIL, SUBMISSION, CALENDARS), "me"),
            "apiUrl": f"{self.http.url}/api",
            "downloadUrl": f"{self.http.url}/download/{{accountId}}/{{blobId}}/{{name}}?type={{type}}",
            "uploadUrl": f"{self.http.url}/upload/{{accountId}}",
            "eventSourceUrl": f"{self._push.url}/?types={{types}}&closeafter={{closeafter}}&ping={{ping}}",
        }

    def _download(self, blob):
        number, _, section = blob.partition("_")
        self.count_download(entity := self._mail(number).entity.at(section.replace("_", ".")))
        part = Message()
        part["Content-Transfer-Encoding"] = entity.mime.get("Content-Transfer-Encoding", "7bit")
        part.set_payload(entity.body.decode("ascii", "surrogateescape"))
        return Response(part.get_payload(decode=True))

    def _api(self, using, methodCalls):
        [(method, arguments, tag)] = methodCalls
        assert {CORE, _CAPABILITY.get(method.partition("/")[0], MAIL)} <= set(using)
        assert arguments.pop("accountId") == "me"

        def perform():
            try:
                if len(arguments.get("ids") or ()) > _MOST_IN_GET:
                    raise _Error("requestTooLarge")
                result = [method, getattr(self, method.replace("/", "_"))(**arguments), tag]
            except _Error as error:
                result = ["error", {"type": str(error)}, tag]
            return Response({"methodResponses": [result], "sessionState": "0"})

        return self.attempt_send(perform) if method == "EmailSubmission/set" else perform()

    def _mail(self, name):
        mail = self.mails[int(name.removeprefix("M")) - 1]
        return mail if mail.folder else None

    def Mailbox_get(self, ids, properties):
        return {
            "list": [{"id": role, "role": role, "name": role.title()} for role in ("inbox", "sent", "junk")]
        }

    def Identity_get(self, ids):
        return {"list": [{"id": "other", "email": "alias@agent.test"}, {"id": "main", "email": BOT}]}

    def Email_changes(self, sinceState):
        if (since := int(sinceState)) < self.oldest_state:
            raise _Error("cannotCalculateChanges")
        until = min(since + _MOST_IN_PAGE, len(self.mails))
        created = [f"M{mail.number}" for mail in self.mails[since:until] if mail.folder]
        return {"created": created, "newState": str(until), "hasMoreChanges": until < len(self.mails)}

    def Email_query(self, filter, sort, position=0, limit=_MOST_IN_PAGE, calculateTotal=False):
        assert filter.keys() <= {"inMailbox", "after"} and sort[0]["property"] == "receivedAt"
        mails = [mail for mail in self.mails if mail.folder == filter["inMailbox"]]
        mails = [mail for mail in mails if f"{local(mail.arrived)}Z" >= filter.get("after", "")]
        mails.sort(key=lambda mail: mail.arrived, reverse=not sort[0].get("isAscending", True))
        return {"ids": [f"M{mail.number}" for mail in mails[position:][:limit]], "total": len(mails)}

    def Email_get(self, ids, properties=(), bodyProperties=()):
        def view(mail):
            whole = {
                "id": f"M{mail.number}",
                "mailboxIds": {mail.folder: True},
                "keywords": dict.fromkeys(mail.keywords, True),
                "receivedAt": f"{local(mail.arrived)}Z",
                "messageId": [value.strip("<> \r\n") for value in mail.entity.mime.get_all("Message-ID", [])]
                or None,
                "headers": _headers(mail.entity),
                "bodyStructure": _structure(mail.entity, f"M{mail.number}", bodyProperties),
            }
            return {name: whole[name] for name in ("id", *properties)}

        found = filter(None, map(self._mail, reversed(ids)))  # A server need not keep the order.
        return {"state": str(len(self.mails)), "list": [view(mail) for mail in found]}

    def Email_import(self, emails):
        [(name, wanted)] = emails.items()
        [folder] = wanted["mailboxIds"]
        raw = self.blobs[wanted["blobId"]]
        if same := [mail for mail in self.mails if mail.folder and mail.raw == raw]:
            return {"notCreated": {name: {"type": "alreadyExists", "existingId": f"M{same[0].number}"}}}
        mail = self.arrive(raw, folder=folder)
        mail.keywords = set(wanted["keywords"])
        return {"created": {name: {"id": f"M{mail.number}"}}, "notCreated": None}

    def Email_set(self, destroy):
        for mail in filter(None, map(self._mail, destroy)):
            assert "$draft" in mail.keywords, "only its own drafts are the bridge's to delete"
            mail.folder = None
        return {"destroyed": destroy}

    def EmailSubmission_set(self, create, onSuccessUpdateEmail):
        [(name, wanted)] = create.items()
        recipients = [each["email"] for each in wanted["envelope"]["rcptTo"]]
        assert wanted["identityId"] == "main"
        if not (mail := self._mail(wanted["emailId"])):
            return {"notCreated": {name: {"type": "invalidProperties"}}}
        if not recipients[0].endswith(".test"):
            return {"notCreated": {name: {"type": "invalidRecipients"}}}
        self.accept(wanted["envelope"]["mailFrom"]["email"], recipients, mail.raw)
        for path, value in onSuccessUpdateEmail[f"#{name}"].items():
            (mail.keywords.add if value else mail.keywords.discard)(path.removeprefix("keywords/"))
        return {"created": {name: {"id": f"S{mail.number}", "sendAt": f"{local(self.now())}Z"}}}

    def Calendar_get(self, ids):
        return {"state": str(hash(repr(self.calendar))), "list": [self.calendar]}

    def _occurrences(self):
        for uid, event in self.events.items():
            for day in range(event["days"]):
                start = (datetime.fromisoformat(event["start"]) + timedelta(day)).isoformat()
                instance = {"id": f"{uid}_{day}", "recurrenceId": start} if event["days"] > 1 else {}
                yield event | instance | {"start": start, "utcStart": f"{start}Z"}

    def CalendarEvent_query(self, filter, expandRecurrences, position, calculateTotal):
        if not self.can_expand:
            raise _Error("cannotCalculateOccurrences")
        after, before = (
            datetime.strptime(filter[end], "%Y-%m-%dT%H:%M:%S").isoformat() for end in ("after", "before")
        )
        ids = [each["id"] for each in self._occurrences() if after < each["start"] < before]
        return {"ids": ids[position:][:_MOST_IN_PAGE], "total": len(ids)}

    def CalendarEvent_get(self, ids, properties=()):
        events = self.events | {each["id"]: each for each in self._occurrences()}
        found = filter(None, map(events.get, ids))
        views = [{name: event.get(name) for name in ("id", *properties)} for event in found]
        return {"state": self._calendar_state, "list": views}


def _headers(entity):
    return [{"name": name, "value": f" {value}"} for name, value in entity.mime.items()]


def _structure(entity, blob, properties, is_root=True):
    children = [
        _structure(child, f"{blob}_{n}", properties, False) for n, child in enumerate(entity.children, 1)
    ]
    whole = {"blobId": None if children else blob + "_1" * is_root, "subParts": children or None}
    whole |= {"size": len(entity.body), "headers": _headers(entity)}
    return {name: whole[name] for name in properties}


class _EventSource:
    """The push endpoint. It has a port of its own, since its responses never end."""

    def __init__(self, fake):
        self._fake, self._listener = fake, socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.streams, self._connections = {}, {}  # Each connection has its `DelayQueue`.
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection):
        fake = self._fake
        self._connections[connection] = DelayQueue(fake.network)
        with contextlib.suppress(OSError, IndexError), connection, connection.makefile() as reader:
            head = "".join(iter(lambda: reader.readline() or "\n", "\n"))
            query = dict(parse_qsl(urlsplit(head.split()[1]).query))
            fake.network.delay_caller()
            with fake.changed:
                if fake.revoked or f"Authorization: Bearer {fake.secrets[0]}\n" not in head:
                    return connection.sendall(b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n")
                if not fake.can_push:
                    return connection.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
                connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n")
                connection.sendall(b"Transfer-Encoding: chunked\r\n\r\n")
                self.streams[connection] = query["types"].split(",")
                fake.changed.notify_all()
            connection.settimeout(int(query["ping"]))
            while self._stays_open(connection):
                with fake.changed:
                    if connection in self.streams:
                        self._write(connection, "ping", {"interval": int(query["ping"])})
        with fake.changed:
            self.streams.pop(connection, None)
        return None

    def _stays_open(self, connection):
        try:
            return connection.recv(1)
        except OSError as error:
            return isinstance(error, TimeoutError)

    def _write(self, connection, name, data):
        event = f"event: {name}\ndata: {json.dumps(data)}\n\n".encode()
        with contextlib.suppress(OSError):
            chunk = b"%x\r\n%s\r\n" % (len(event), event)
            self._connections[connection].submit(lambda: connection.sendall(chunk))

    def send(self, kind, name, data):
        for connection, kinds in self.streams.items():
            if kind in kinds:
                self._write(connection, name, data)

    def hang_up(self):
        for connection in list(self._connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.hang_up()
