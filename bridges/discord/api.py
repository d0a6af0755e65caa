"""Discord's REST API, and what its errors mean."""

from typing import Any

from tieline_common import http, rest, settings
from tieline_common.failures import patiently
from tieline_protocol.errors import BridgeError
from tieline_protocol.framing import Json

TEXT_CHANNELS, THREADS, FORUMS = (0, 5), (10, 11, 12), (15, 16)


class Api(rest.Api):
    bad_token = "Discord refused DISCORD_BOT_TOKEN. Reset it under Bot at https://discord.com/developers."
    user_agent = "DiscordBot (tieline, 1)"

    def __init__(self) -> None:
        url = settings.server_url("DISCORD_API_URL", "https://discord.com/api/v10")
        self.token = settings.token("DISCORD_BOT_TOKEN")
        domains = "discord.gg", "discordapp.com", "discordapp.net"
        super().__init__(url, "DISCORD_API_URL", f"Bot {self.token}", *domains)
        self.channels: dict[str, Json] = {}

    def failure(self, response: http.Response) -> BridgeError | None:
        if response.status < 300:
            return None
        error = self.parse(response)
        detail = f"Discord says: {error.get('message')} ({error.get('code')})"
        if "retry_after" in error:
            return BridgeError("rate_limited", detail, error["retry_after"])
        if "MAX_LENGTH" in str(error.get("errors", {}).get("content")):
            return BridgeError("too_long", detail)
        return self.by_status(response, detail, error.get("code"))

    async def get(self, path: str, **query: Any) -> Any:
        return await patiently(lambda: self.call("GET", path, query=query))

    async def channel(self, channel_id: str) -> Json:
        return self.channels.get(channel_id) or self.note(await self.get(f"/channels/{channel_id}"))

    def note(self, channel: Json) -> Json:
        """Remember the part of a channel that never changes. Only a thread keeps its `parent_id`."""
        parent = channel.get("parent_id") if channel["type"] in THREADS else None
        known = {key: channel.get(key) for key in ("id", "type", "guild_id")} | {"parent_id": parent}
        return self.channels.setdefault(channel["id"], known)


def numeric(id_: str) -> str:
    """An id that is safe in a path. An agent may have written the address."""
    if not (id_.isascii() and id_.isdecimal()):
        raise BridgeError("refused", f"{id_!r} is no id on Discord, where ids are numbers")
    return id_
