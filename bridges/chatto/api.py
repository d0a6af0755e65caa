"""Chatto's `chatto.api.v1`, as of 0.5: ConnectRPC calls in JSON, and what their errors mean."""

import base64
import hashlib
import re
from typing import Any

from tieline_common import http, rest, settings
from tieline_common.failures import ignoring
from tieline_protocol.errors import BridgeError, Kind
from tieline_protocol.framing import Json

_TOO_LONG = re.compile("body.*(too long|length)")
_MOST_CHUNK_BYTES = 512 * 1024
_REFUSED = {"invalid_argument", "not_found", "permission_denied", "failed_precondition", "resource_exhausted"}


class Api(rest.Api):
    bad_token = "Chatto refused CHATTO_TOKEN. It must be a bot's API key: make one under Server Admin, Bots."

    def __init__(self) -> None:
        url, self.token = settings.server_url("CHATTO_BASE_URL"), settings.token("CHATTO_TOKEN")
        super().__init__(url, "CHATTO_BASE_URL, and that it runs Chatto 0.5", f"Bearer {self.token}")
        self.headers["Connect-Protocol-Version"] = "1"

    async def rpc(self, method: str, **fields: Any) -> Json:
        """A reply leaves out each field that has its default, and gives 64-bit numbers as strings."""
        given = {name: value for name, value in fields.items() if value is not None}
        return dict(await self.call("POST", f"/api/connect/chatto.api.v1.{method}", given))

    def failure(self, response: http.Response) -> BridgeError | None:
        if response.status == 200:
            return None
        error, method = self.parse(response), response.url.rpartition(".")[2]
        code, words = error.get("code"), error.get("message", "")
        if response.status == 401 or not isinstance(code, str):
            return self.by_status(response, f"HTTP {response.status} for {method}")
        # The other codes leave open whether the call took effect.
        kind: Kind = "too_long" if _TOO_LONG.search(words) else "refused" if code in _REFUSED else "unknown"
        return BridgeError(kind, f"Chatto answered {method} with {code}: {words}", code=code)

    async def room(self, room: str) -> Json:
        reply = await self.rpc("RoomDirectoryService/GetRoom", roomId=room)
        return dict(reply["room"]["room"])

    async def message(self, room: str, event: str) -> Json:
        """Empty if it was deleted."""
        with ignoring("not_found"):
            return dict((await self.rpc("MessageService/GetMessage", roomId=room, eventId=event))["message"])
        return {}

    async def upload(self, room: str, file: http.Upload) -> str:
        """Returns the id of an asset, which nobody sees until a message names it."""
        about = {"filename": file.name, "contentType": file.mime, "size": str(len(file.content))}
        digest = hashlib.sha256(file.content).hexdigest()
        created = await self.rpc("AssetUploadService/CreateUpload", roomId=room, sha256=digest, **about)
        upload = created["upload"]
        step = min(upload["maxChunkSize"], _MOST_CHUNK_BYTES)
        for offset in range(0, len(file.content), step):
            chunk = file.content[offset : offset + step]
            await self.rpc(
                "AssetUploadService/UploadChunk",
                uploadId=upload["uploadId"],
                offset=str(offset),
                content=base64.b64encode(chunk).decode(),
                chunkSha256=hashlib.sha256(chunk).hexdigest(),
            )
        done = await self.rpc("AssetUploadService/CompleteUpload", uploadId=upload["uploadId"])
        return str(done["upload"]["assetId"])


def is_bot(user: Json) -> bool:
    return "bot" in user or bool(user.get("isBot"))  # The second is how early builds of 0.5 say it.
