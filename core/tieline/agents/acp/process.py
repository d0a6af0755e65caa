"""The connection to an ACP agent: JSON-RPC in both directions, for any number of sessions."""

import asyncio
import contextlib
import logging
from collections import deque
from collections.abc import Mapping
from typing import Any

from tieline import VERSION
from tieline.agents.acp import client_tools, errors
from tieline.agents.acp.errors import Refused
from tieline.agents.acp.session import AcpSession
from tieline.agents.api import PastSession, SessionSpec
from tieline.agents.driver import MALFORMED, LineProcess
from tieline.agents.prompts import paragraphs
from tieline.errors import Problem
from tieline.home import Home
from tieline.tasks import spawn
from tieline_protocol.framing import Json

log = logging.getLogger(__name__)

_HELLO: Json = {
    "protocolVersion": 1,
    "clientInfo": {"name": "tieline", "version": VERSION},
    "clientCapabilities": {"elicitation": {"form": {}, "url": {}}, "session": {"notices": {}}},
}
_NO_ANSWER: dict[str, Json] = {
    "session/request_permission": {"outcome": {"outcome": "cancelled"}},
    "elicitation/create": {"action": "cancel"},
}
_CLIENT_TOOL_METHODS = (
    *("fs/read_text_file", "fs/write_text_file"),
    *("terminal/create", "terminal/output", "terminal/wait_for_exit", "terminal/kill", "terminal/release"),
)
_LASTING = ("available_commands_update", "usage_update")
_MOST_PAGES = 20
_MOST_EARLY = 1000
REOPEN_PAUSES = (0.5, 1.5, 3.0)  # Just after a restart, the agent's last process may still hold the history.


class Process(LineProcess):
    def __init__(self, home: Home, spec: SessionSpec) -> None:
        super().__init__(home, spec)
        self.sessions: dict[str, AcpSession] = {}
        self.steers = False
        self._capabilities: Json = {}
        self._serving: dict[object, asyncio.Task[None]] = {}
        self._opening = 0
        self._early: deque[Json] = deque(maxlen=_MOST_EARLY)
        """Updates for sessions whose ids we have yet to learn."""

    async def start(self) -> None:
        await self.connect()
        capabilities = _HELLO["clientCapabilities"] | (
            client_tools.CAPABILITIES if self.agent.is_generic else {}
        )
        hello = await self.call("initialize", _HELLO | {"clientCapabilities": capabilities})
        if (version := hello.get("protocolVersion")) != 1:
            raise Problem(f"{self.name} speaks version {version} of ACP, and tieline needs version 1.")
        self._capabilities = hello.get("agentCapabilities") or {}
        self.steers = bool(((hello.get("_meta") or {}).get("steering") or {}).get("supported"))

    async def stop(self) -> None:
        await super().stop()
        for session in self.sessions.values():
            session.client_tools.kill_terminals()

    def list_terminals(self) -> dict[int, str]:
        return {
            terminal.child.pid: session.spec.key
            for session in self.sessions.values()
            for terminal in session.client_tools.terminals.values()
            if terminal.child.status is None
        }

    def offers(self, feature: str) -> bool:
        return (self._capabilities.get("sessionCapabilities") or {}).get(feature) not in (None, False)

    def takes(self, content: str) -> bool:
        return bool((self._capabilities.get("promptCapabilities") or {}).get(content))

    async def call(self, method: str, params: Mapping[str, Any], *, patient: bool = False) -> Json:
        request = {"jsonrpc": "2.0", "method": method, "params": params}
        response = await self.exchange(request, patient=patient)
        if response.get("error") is not None:
            code, reason = errors.read_error(response["error"])
            # The code for a login is also what many JSON-RPC servers use for any fault.
            logged_out = code == errors.AUTH_REQUIRED and (not patient or "auth" in reason.lower())
            raise Refused(self.failure(reason, logged_out=logged_out), code, reason)
        result = response.get("result")
        return result if isinstance(result, dict) else {}

    def send(self, **message: Any) -> None:
        self.child.write({"jsonrpc": "2.0", **message})

    async def open(self, spec: SessionSpec) -> AcpSession:
        self._opening += 1
        try:
            params = self._session_params(spec)
            opened = await self._reopen(spec, params)
            resumed = opened is not None
            if opened is None:
                opened = await self.call("session/new", params)
            session_id = spec.resume if resumed else opened.get("sessionId")
            if not isinstance(session_id, str):
                raise self.failure("session/new gave no sessionId")
            session = self.sessions[session_id] = AcpSession(self, spec, session_id, opened, resumed=resumed)
            for early in self._early:
                if early.get("sessionId") == session_id:
                    with contextlib.suppress(*MALFORMED):
                        session.updates.take(early["update"])
        finally:
            self._opening -= 1
            if not self._opening:
                self._early.clear()
        try:
            await session.make_it_ask()
            await session.restore_model()
        except BaseException:
            spawn(session.close())
            raise
        return session

    def _session_params(self, spec: SessionSpec) -> Json:
        params: Json = {"cwd": str(spec.cwd), "mcpServers": []}
        if not self.agent.serving and (server := self.mcp_server(spec)):
            env = [{"name": name, "value": value} for name, value in server["env"].items()]
            params["mcpServers"] = [{**server, "name": "tieline", "env": env}]
        if self.offers("systemPrompt") and (text := paragraphs(spec.instructions, spec.briefing)):
            params["systemPrompt"] = {"mode": "append", "content": [{"type": "text", "text": text}]}
        for setting in self.settings:
            if setting.meta:
                params["_meta"] = _merged(params.get("_meta", {}), setting.meta)
        return params

    async def _reopen(self, spec: SessionSpec, params: Json) -> Json | None:
        """None if there is no history to go on with. Any other failure is raised, so that it is kept."""
        if not (
            spec.resume and spec.save and (self.offers("resume") or self._capabilities.get("loadSession"))
        ):
            return None
        method = "session/resume" if self.offers("resume") else "session/load"
        pauses = list(REOPEN_PAUSES)
        while True:
            try:
                return await self.call(method, {**params, "sessionId": spec.resume})
            except Refused as refusal:
                if refusal.history_is_gone or await self._is_unlisted(spec):
                    return None
                if self.stale or not pauses:
                    raise
            await asyncio.sleep(pauses.pop(0))

    async def _is_unlisted(self, spec: SessionSpec) -> bool:
        if self.stale or not self.offers("list"):
            return False
        past, complete = await self.past_sessions(spec)
        return complete and all(session.id != spec.resume for session in past)

    async def past_sessions(self, spec: SessionSpec) -> tuple[list[PastSession], bool]:
        """The agent's sessions in the folder, and whether those are all."""
        found: list[PastSession] = []
        params = {"cwd": str(spec.cwd)}
        for _ in range(_MOST_PAGES):
            page = await self.call("session/list", params)
            for entry in page.get("sessions") or ():
                found.append(PastSession(entry["sessionId"], entry.get("title") or "", entry["cwd"]))
            if not page.get("nextCursor"):
                return found, True
            params["cursor"] = page["nextCursor"]
        return found, False

    def receive(self, message: Json) -> None:
        method, params = message.get("method"), message.get("params") or {}
        if method == "session/update":
            if session := self.sessions.get(params["sessionId"]):
                session.updates.take(params["update"])
            elif self._opening and params["update"]["sessionUpdate"] in _LASTING:
                self._early.append(params)
        elif method is None:
            self.child.settle(message)
        elif "id" not in message:
            if method == "$/cancel_request" and (serving := self._serving.get(params["requestId"])):
                serving.cancel()
        elif method in _NO_ANSWER or (method in _CLIENT_TOOL_METHODS and self.agent.is_generic):
            self._serving[message["id"]] = spawn(self._serve(message["id"], method, params))
        else:
            self.send(id=message["id"], error={"code": errors.NO_SUCH_METHOD, "message": "Method not found"})

    async def _serve(self, request: object, method: str, params: Json) -> None:
        cancelled = {"error": {"code": errors.REQUEST_CANCELLED, "message": "Request cancelled"}}
        reply: Json = {"result": _NO_ANSWER[method]} if method in _NO_ANSWER else cancelled
        try:
            if method in _CLIENT_TOOL_METHODS:
                tools = self.sessions[params["sessionId"]].client_tools
                reply = {"result": await tools.handle_request(method, params)}
            elif session := self.sessions.get(params.get("sessionId", "")):
                answer = session.elicit if method == "elicitation/create" else session.permit
                reply = {"result": await answer(params) or _NO_ANSWER[method]}
        except OSError as error:
            code = errors.NOT_FOUND if isinstance(error, FileNotFoundError) else errors.INTERNAL_ERROR
            reply = {"error": {"code": code, "message": str(error)}}
        except MALFORMED:
            log.warning("refused a malformed %s from %s", method, self.name, exc_info=True)
            reply = {"error": {"code": errors.INVALID_PARAMS, "message": "Invalid params"}}
        finally:
            self._serving.pop(request, None)
            self.send(id=request, **reply)


def _merged(base: Mapping[str, Any], more: Mapping[str, Any]) -> Json:
    both = {key: _merged(base[key], more[key]) for key in base.keys() & more if isinstance(base[key], dict)}
    return {**base, **more, **both}
