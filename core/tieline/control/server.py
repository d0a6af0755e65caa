"""The gateway's socket. A connection's first line names a verb; `chat` then speaks the bridge protocol.

A request with `confirms` promises one more byte, once its sender has passed the result on.
"""

import asyncio
import logging
import os
from typing import TYPE_CHECKING, Self

from tieline.control import callers, chat
from tieline.conversations.conversation import Conversation
from tieline.errors import Problem
from tieline.peer import Peer
from tieline.tasks import spawn
from tieline_protocol.framing import MAX_LINE, Json, Junk, decode

if TYPE_CHECKING:
    from tieline.gateway import Gateway

log = logging.getLogger(__name__)


class Server:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._path = gateway, gateway.home.socket
        self._connections: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_unix_server(self._accept, self._path, limit=MAX_LINE)
        os.chmod(self._path, 0o600)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        self._path.unlink(missing_ok=True)
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._connections.add(task := spawn(self._serve(reader, writer)))
        task.add_done_callback(self._connections.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = Peer(reader, writer)
        try:
            request = await _first_line(reader)
            token, connection = str(request.get("token") or ""), writer.get_extra_info("socket")
            if request.get("verb") == "link" or self._gateway.services.config.settings.projects:
                from tieline.projects import door

                if request.get("verb") == "link":
                    return await door.serve(self._gateway, peer, connection, request.get("args") or {})
                door.turn_away_their_agents(self._gateway, connection)
            agent = callers.identify(self._gateway.directory, connection, token)
            if request.get("verb") != "chat":
                await self._perform(peer, reader, agent, request)
            elif agent:
                raise Problem(
                    "An agent cannot open the terminal channel: it speaks with the owner's authority."
                )
            else:
                await chat.serve(self._gateway.directory, peer, request.get("args") or {})
        except Problem as problem:
            peer.write({"ok": False, "error": self._gateway.services.config.redact(str(problem))})
        except ConnectionError:
            pass
        except Exception as error:
            log.exception("a fault while serving a command")
            peer.write({"ok": False, "error": f"A fault in tieline ({type(error).__name__}). See its log."})
        finally:
            peer.close()

    async def _perform(
        self, peer: Peer, reader: asyncio.StreamReader, agent: Conversation | None, request: Json
    ) -> None:
        """A caller that has gone waits for nothing."""
        from tieline.verbs.dispatch import perform

        taken: asyncio.Future[None] = asyncio.Future()
        work = perform(self._gateway, agent, str(request.get("verb")), request.get("args") or {}, taken)
        working, next_byte = asyncio.create_task(work), asyncio.create_task(reader.read(1))
        try:
            await asyncio.wait([working, next_byte], return_when=asyncio.FIRST_COMPLETED)
            if working.done():
                peer.write({"ok": True, "result": working.result()})
                if not request.get("confirms") or await next_byte:
                    taken.set_result(None)
        finally:
            for each in (working, next_byte, taken):
                each.cancel()


async def _first_line(reader: asyncio.StreamReader) -> Json:
    try:
        request = decode(await reader.readline())
    except ValueError:
        raise Problem("The request is larger than 16 MiB.") from None
    if isinstance(request, Junk):
        raise Problem(f"The request is {request.reason}.")
    return request
