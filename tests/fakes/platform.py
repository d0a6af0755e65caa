"""What every fake platform offers to tests, so that one contract suite can hold all bridges.

To enrol `bridges/NAME/`, write `tests/fakes/NAME.py` (hyphens become underscores) with one subclass of
`Platform`. The suite finds it, and fails a bridge that has none.

1. Set `owner`, `stranger`, `bot` and `other_bot` to ids as the bridge reports them, and `secrets` to each
   credential. List in `lacks` the `FEATURES` that the platform has not got. Buttons and edits are read
   from the manifest, and each of `OPTIONAL_METHODS` from whether the fake has its method. A case that
   needs what is lacking is left out.
2. Write the methods that raise `NotImplementedError`, as far as the platform has the feature.
3. In `handle`, be as strict as the real server. Refuse everything once `revoked` is set. Wrap each request
   that creates a post in `attempt_send`, which plays the injected faults, and enter the post with `record`.
   Keep its `text`, `options`, `reactions` and `deleted` up to date.
4. `handle` runs on a thread per connection, with `changed` held. Block only in `changed.wait_for`.
5. With a websocket or another server, extend `go_silent`, `revoke` and `close` to cover it, and delay
   its traffic with `network`. Take every timestamp from `now`.

The bridge, for its part, passes each deadline through `tieline_protocol.kit.scaled`.
"""

import enum
import itertools
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from email.utils import formatdate

from tests.fakes.http import Drop, HttpServer

PATIENCE = 60  # Seconds. Only a failing test waits this long.

FEATURES = {
    "private": "People can write to the bot alone.",
    "groups": "Several people share a place, and mention the bot there.",
    "threads": "A group has threads.",
    "bots": "The bridge can see posts by bots, its own included.",
    "files": "Attachments, both ways.",
    "ack": "A message that the bridge has not confirmed can be had again.",
    "backlog": "What was said while the bridge was down can be had later.",
    "history": "Posts from before the first start can be read, and so must be skipped.",
    "redelivery": "The same message may arrive twice.",
    "rate_limits": "The server can refuse a send and say how long to wait.",
    "key": "The server deduplicates sends on a key.",
    **{op: f"The bridge offers `{op}`." for op in ("find", "read", "react", "fetch", "menu")},
}
EXTRAS = {"stop_sign": "publish_stop_sign", "closed": "publish_closed", "allowlist": "thread_elsewhere"}
OPTIONAL_METHODS = EXTRAS | {"replies": "build_reply_details"}


class Fault(enum.Enum):
    RATE_LIMIT = "429, asking for a wait of `Platform.retry_after` seconds"
    SERVER_ERROR = "5xx, and nothing is posted"
    DROP_BEFORE = "the connection closes, and nothing is posted"
    DROP_AFTER = "the post lands, and the connection closes before the reply"


@dataclass(frozen=True)
class Place:
    """One conversation, in the fake's own ids. A post that would start a thread is in that thread."""

    chat: str
    thread: str | None = None
    group: bool = False


@dataclass(eq=False)
class Post:
    id: str
    place: Place
    sender: str
    text: str  # As people see it now.
    files: dict[str, bytes] = field(default_factory=dict)
    options: dict[str, str] = field(default_factory=dict)  # Each button's label, and its value.
    silent: bool = False
    earlier: list[str] = field(default_factory=list)  # Its texts before each edit.
    reactions: list[str] = field(default_factory=list)  # The bot's.
    deleted: bool = False
    raw: dict = field(default_factory=dict)  # The platform's own form of it.


class Platform:
    owner: str
    stranger: str
    bot: str
    other_bot: str
    secrets: tuple[str, ...]
    lacks: frozenset[str] = frozenset()
    retry_after = 7
    clock_offset = 0.0  # Seconds by which the platform's clock is ahead of this machine's.

    def __init__(self, tls=None):
        self.changed = threading.Condition()
        self.ids = itertools.count(1)
        self.ledger = []  # Everyone's posts, oldest first.
        self.commands = {}  # The menu: each name, and its description.
        self.downloads = 0
        self.send_attempts = 0
        self.on_send = lambda: None  # Called when a request to create a post is here, and has not landed.
        self.revoked = False
        self._faults, self._request_faults = deque(), deque()
        self.http = HttpServer(self._handle, tls)
        self.network = self.http.network

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.http.close()

    def simulate_network(self, seed, clock_offset=0.0):
        """Delay each request, response and inbound delivery by 150 to 400 ms, and offset the clock.

        Call it before the bridge starts. Timestamps become whole seconds, except on Slack, Discord and
        Mattermost, where they also serve as ids or cursors. `say` stamps its post at once and does not block.
        """
        self.network.enable(seed)
        self.clock_offset = clock_offset

    def now(self):
        """The platform's clock, in Unix seconds."""
        return time.time() + self.clock_offset

    def get_post_time(self):
        """`now`, rounded down to a whole second under `simulate_network`."""
        return int(self.now()) if self.network.is_enabled else self.now()

    # What each fake writes.

    def env(self):
        """The variables that point the bridge at this fake, the owner's id included."""
        raise NotImplementedError

    def handle(self, request):
        """Answer one HTTP request with a `Response`."""
        raise NotImplementedError

    def refusal(self, fault):
        """The platform's own `Response` for `RATE_LIMIT` or `SERVER_ERROR`."""
        raise NotImplementedError

    def is_listening(self):
        """Whether the bridge has a poll or a socket open. A fake that is only ever polled keeps this."""
        return True

    def private_chat(self, person):
        """The `Place` where this person writes to the bot alone."""
        raise NotImplementedError

    def new_thread(self):
        """A fresh `Place` in a group."""
        raise NotImplementedError

    def publish(self, post, mention):
        """Bring someone's new post to the bridge, with a mention of the bot before its text if asked."""
        raise NotImplementedError

    def publish_click(self, post, value, sender):
        raise NotImplementedError

    def publish_again(self, post):
        raise NotImplementedError

    def publish_stop_sign(self, post, sender):
        """`sender` reacts with 🛑 to a post, which may be the bot's."""
        raise NotImplementedError

    def publish_closed(self, place):
        """Archive or resolve the thread. Where there is no such thing, archive its channel."""
        raise NotImplementedError

    def thread_elsewhere(self):
        """A fresh `Place` in a second channel that the bot is in. `NAME_CHANNEL_IDS` takes its `chat`."""
        raise NotImplementedError

    def build_reply_details(self, parent):
        """The `details` for `publish` that make a post an explicit reply to the post `parent`."""
        raise NotImplementedError

    # What people do.

    def say(self, text, *, sender=None, place=None, mention=False, files=None, **details):
        """Post as `sender`, by default the owner in private. `details` are for the fake's `publish`."""
        sender = sender or self.owner
        with self.changed:
            if not place:
                place = self.new_thread() if "private" in self.lacks else self.private_chat(sender)
            post = Post(str(next(self.ids)), place, sender, text, files or {})
            self.publish(post, mention, **details)
            return self.record(post)

    def reply(self, parent, text, **options):
        """Like `say`, as an explicit reply to the post `parent`."""
        return self.say(text, place=parent.place, **self.build_reply_details(parent), **options)

    def click(self, post, label, *, sender=None):
        with self.changed:
            self.publish_click(post, post.options[label], sender or self.owner)
            self.changed.notify_all()

    def stop_sign(self, post, *, sender=None):
        with self.changed:
            self.publish_stop_sign(post, sender or self.owner)
            self.changed.notify_all()

    def archive(self, place):
        with self.changed:
            self.publish_closed(place)
            self.changed.notify_all()

    # What the bot did.

    @property
    def posts(self):
        """The bot's posts, oldest first, deleted ones included."""
        return [post for post in self.ledger if post.sender == self.bot]

    def posts_with(self, text):
        return [post for post in self.posts if text in post.text and not post.deleted]

    def wait_for(self, condition, timeout=PATIENCE):
        """Return `condition()` once it is true."""
        with self.changed:
            result = self.changed.wait_for(condition, timeout)
        assert result, f"Waited in vain. The bot has posted {[post.text for post in self.posts]}"
        return result

    def wait_until_listening(self):
        self.wait_for(self.is_listening)

    def wait_for_post(self, text, timeout=PATIENCE):
        """The first post of the bot that holds `text` and is not a silent status."""
        return self.wait_for(lambda: [post for post in self.posts_with(text) if not post.silent], timeout)[0]

    # What goes wrong.

    def fail_sends(self, *faults):
        """Each of the next requests to create a post meets one of these."""
        self._faults.extend(faults)

    def fail_requests(self, *faults):
        """Each of the next HTTP requests, whatever it is for, meets one of these."""
        self._request_faults.extend(faults)

    def heal(self):
        """Forget the faults that nothing has met yet."""
        with self.changed:
            self._faults.clear()
            self._request_faults.clear()

    def hang_up(self):
        """Close every open connection."""
        self.http.hang_up()

    def forget_sessions(self):
        """Where a connection can be resumed, it no longer can, so the bridge has to catch up."""

    def redeliver(self, post):
        with self.changed:
            self.publish_again(post)
            self.changed.notify_all()

    def go_silent(self):
        """Every open connection becomes half-open. New ones work."""
        with self.changed:
            self.http.go_silent()

    def revoke(self):
        with self.changed:
            self.revoked = True
            self.changed.notify_all()

    # What a fake's `handle` calls.

    def record(self, post):
        with self.changed:
            self.ledger.append(post)
            self.changed.notify_all()
        return post

    def attempt_send(self, land):
        """Return `land()`, which creates a post, unless a fault is due."""
        self.send_attempts += 1
        self.on_send()
        return self._attempt(land, self._faults)

    def _attempt(self, act, faults):
        match fault := faults.popleft() if faults else None:
            case None:
                return act()
            case Fault.DROP_AFTER:
                act()
                raise Drop
            case Fault.DROP_BEFORE:
                raise Drop
        return self.refusal(fault)

    def _handle(self, request):
        with self.changed:
            self.changed.notify_all()  # For a handler that is about to block.
            try:
                response = self._attempt(lambda: self.handle(request), self._request_faults)
                response.headers.setdefault("Date", formatdate(self.now(), usegmt=True))
                return response
            finally:
                self.changed.notify_all()
