"""What comes from Slack: envelopes over Socket Mode, which Bolt routes, and what was missed."""

import functools
import logging
import re
from typing import Any

import posts
from api import PAGE, Api
from slack_bolt.app.async_app import AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_bolt.request.async_request import AsyncBoltRequest

from tieline_common import catchup, emoji, settings, sockets
from tieline_common.failures import unless_refused
from tieline_common.gaps import unless_hopeless
from tieline_common.recent import remember
from tieline_protocol.errors import BridgeError
from tieline_protocol.events import Closed, Message, Reaction
from tieline_protocol.framing import Json
from tieline_protocol.kit import Bridge, log

_MAX_DELETED_POSTS = 1000


class Inbound:
    def __init__(self, bridge: Bridge, api: Api) -> None:
        self.me = ""
        self._bridge, self._api = bridge, api
        self._intake = catchup.Intake(bridge, second=10**6)
        self._allowed = settings.Allowlist("SLACK_CHANNEL_IDS", "[CG][A-Z0-9]+")
        self._app_token = settings.token("SLACK_APP_TOKEN", "xapp-")
        self._chats: set[str] = set()
        self._deleted_posts: dict[str, None] = {}
        quiet = logging.Logger("bolt", logging.ERROR)  # Its warnings are advice for developers.
        # Without `process_before_response`, Bolt confirms an event before it is stored.
        app = AsyncApp(client=api, authorize=_authorize, logger=quiet, process_before_response=True)
        self._app = app
        app.error(_raise)
        app.event(re.compile("^(message|app_mention)$"))(self._on_message)
        app.event("reaction_added")(self._on_reaction)
        app.event(re.compile("^(channel|group)_archive$"))(self._on_archive)
        app.event(re.compile("^(tokens_revoked|app_uninstalled)$"))(self._on_revocation)
        app.action(re.compile("^option-"))(self._on_click)
        app.command(re.compile(""))(self._on_command)

    async def connect(self) -> None:
        """Serve one socket. Return when Slack asks for a new one, as it does every few hours."""
        self.me = (await self._api.auth_test())["user_id"]
        self._intake.begin(now := int(self._api.http.now() * 10**6))
        address = await self._api.apps_connections_open(app_token=self._app_token)
        async with sockets.connect(address["url"]) as socket:
            async for frame in socket:
                if frame.get("reason") == "link_disabled":
                    raise BridgeError("refused", "Socket Mode is off. Turn it on in the app's settings.")
                if frame["type"] == "disconnect":
                    return
                if frame["type"] == "hello":
                    await self._begin(frame, now)
                elif "envelope_id" in frame:
                    # Slack repeats an event that is not confirmed, and no other waits meanwhile.
                    async with unless_hopeless(self._bridge, "an event", "rate_limited"):
                        request = AsyncBoltRequest(mode="socket_mode", body=frame["payload"])
                        await self._app.async_dispatch(request)
                        await socket.send({"envelope_id": frame["envelope_id"]})

    async def _begin(self, hello: Json, now: int) -> None:
        if hello.get("num_connections", 1) > 1:
            log.warning("this app has another connection. If that lasts, it takes a share of the messages")
        owner_chat = None
        if owner := settings.first("SLACK_OWNER_ID", "[UW][A-Z0-9]+"):
            with unless_refused("the chat with SLACK_OWNER_ID"):
                owner_chat = await self._private_chat(owner)
        self._bridge.ready(owner_chat=owner_chat)
        kinds = "im,public_channel,private_channel"
        listing = self._api.pages("users.conversations", types=kinds, exclude_archived=True)
        self._chats = {chat["id"] async for page in listing for chat in page if self._admits(chat["id"])}
        with self._intake.catching_up(now):
            for chat in sorted(self._chats, key=posts.is_private, reverse=True):
                async with unless_hopeless(self._bridge, f"the history of {chat}"):
                    for post in await self._missed(chat):
                        await self._take(chat, post)

    async def _missed(self, chat: str) -> list[Json]:
        """History omits replies, but tells when each thread had its last. So read one page further back."""
        after = functools.partial(self._intake.after, chat)
        found: dict[str, Json] = {}
        async for page in self._api.pages("conversations.history", channel=chat):
            found |= {post["ts"]: post for post in page}
            if sum(posts.position(post["ts"]) <= after() for post in page) >= min(len(page), PAGE // 2):
                break
        threads = [ts for ts, post in found.items() if posts.position(post.get("latest_reply")) > after(ts)]
        for thread in threads + [each for each in self._intake.threads(chat) if each not in found]:
            with unless_refused(f"a thread in {chat}"):
                replies = await self._api.thread(chat, thread, oldest=posts.timestamp(after(thread)))
                found |= {post["ts"]: post for post in replies}
        return [post for ts, post in sorted(found.items()) if posts.position(ts) > after(posts.parent(post))]

    async def _take(self, chat: str, post: Json) -> None:
        async with unless_hopeless(self._bridge, "a post"):
            if message := posts.to_message(chat, post, self.me):
                await self._intake.take(message, posts.position(post["ts"]), posts.parent(post))

    def mark_deleted(self, chat: str, ts: str) -> None:
        remember(self._deleted_posts, f"{chat}/{ts}", None, _MAX_DELETED_POSTS)

    def is_deleted(self, chat: str, ts: str) -> bool:
        return f"{chat}/{ts}" in self._deleted_posts

    def _admits(self, chat: str) -> bool:
        return posts.is_private(chat) or chat in self._allowed

    async def _private_chat(self, user: str) -> str:
        return str((await self._api.conversations_open(users=user))["channel"]["id"])

    async def _on_message(self, event: Json) -> None:
        if not self._admits(chat := event["channel"]):
            return
        if event.get("message", {}).get("subtype") == "tombstone":  # A thread's first message was deleted.
            await self._bridge.deliver(Closed(chat=chat, thread=event["message"]["ts"]))
            self._intake.unfollow(chat, event["message"]["ts"])
        if deleted_ts := event.get("deleted_ts"):
            self.mark_deleted(chat, deleted_ts)
        self._chats.add(chat)
        await self._take(chat, event)

    async def _on_reaction(self, event: Json) -> None:
        chat = event["item"].get("channel")
        if event["reaction"] in emoji.STOP_SIGN_NAMES and chat and self._admits(chat):
            post = (await self._api.reactions_get(channel=chat, timestamp=event["item"]["ts"]))["message"]
            thread = posts.thread_of(chat, post)
            await self._bridge.deliver(Reaction(chat=chat, thread=thread, sender=event["user"], emoji="🛑"))

    async def _on_archive(self, event: Json) -> None:
        await self._bridge.deliver(Closed(chat=event["channel"]))

    async def _on_revocation(self) -> None:
        await self._api.auth_test()  # It raises if the token was ours.

    async def _on_click(self, ack: Any, body: Json, action: Json) -> None:
        place = {"chat": body["channel"]["id"], "thread": posts.parent(body["message"])}
        await self._interact(body, **place, sender=body["user"]["id"], text=action["value"], click=True)
        await ack()

    async def _on_command(self, ack: Any, body: Json) -> None:
        """It can be typed anywhere. Where the bot cannot answer, it counts as typed in private."""
        sender, chat = body["user_id"], body["channel_id"]
        chat = chat if chat in self._chats else await self._private_chat(sender)
        text = "/" + (posts.readable(body["text"]).strip().lstrip("/!") or "help")
        await self._interact(body, chat=chat, sender=sender, text=text, mentioned=True)
        await ack()

    async def _interact(self, body: Json, chat: str, **fields: Any) -> None:
        group = not posts.is_private(chat)
        await self._bridge.deliver(Message(chat=chat, group=group, msg_id=body["trigger_id"], **fields))


async def _authorize() -> AuthorizeResult:
    return AuthorizeResult(enterprise_id=None, team_id=None)  # The socket belongs to one workspace.


async def _raise(error: Exception) -> None:
    raise error  # Bolt would only log it.
