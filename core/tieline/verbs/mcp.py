"""The verbs as MCP tools, over stdio.

Each agent session starts one of these, so it is small: the standard library and the catalog.
"""

import contextlib
import socket
import sys
import threading

from tieline import VERSION
from tieline.control import client
from tieline.errors import Problem
from tieline.home import Home
from tieline.verbs.catalog import VERBS
from tieline.verbs.verb import Param, Result, Verb
from tieline_protocol.framing import Json, Junk, decode, encode

_REVISIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
_LAST_CALLS_SECONDS = 2


class Server:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._tools = [name for name, verb in VERBS.items() if verb.callers != "owner"]
        self._writing = threading.Lock()
        self._calls: dict[str, socket.socket | None] = {}

    def serve(self) -> None:
        for line in filter(bytes.strip, sys.stdin.buffer):
            request = decode(line)
            if isinstance(request, Junk):
                self._write(None, error={"code": -32700, "message": f"the line is {request.reason}"})
            elif not isinstance(params := request.get("params") or {}, dict):
                self._write(request.get("id"), error={"code": -32602, "message": "params must be an object"})
            elif request.get("method") == "notifications/cancelled":
                self._cancel(str(params.get("requestId")))
            elif "method" in request and "id" in request:
                self._respond(request["id"], request["method"], params)
        for worker in threading.enumerate():
            if worker.daemon:
                worker.join(_LAST_CALLS_SECONDS)

    def _respond(self, number: object, method: str, params: Json) -> None:
        if method == "initialize":
            self._write(number, result=self._initialize(params))
        elif method == "ping":
            self._write(number, result={})
        elif method == "tools/list":
            self._write(number, result={"tools": [_tool(VERBS[name]) for name in self._tools]})
        elif method != "tools/call":
            self._write(number, error={"code": -32601, "message": f"no method {method}"})
        elif params.get("name") not in self._tools:
            self._write(number, error={"code": -32602, "message": f"no tool {params.get('name')}"})
        else:
            self._calls[str(number)] = None
            threading.Thread(target=self._call, args=(number, params), daemon=True).start()

    def _initialize(self, params: Json) -> Json:
        instructions = ""
        with contextlib.suppress(Problem):
            instructions, allowed, *_ = client.call(self._home, "hello", {})
            self._tools = [name for name in self._tools if name in allowed]
        wanted = params.get("protocolVersion")
        return {
            "protocolVersion": wanted if wanted in _REVISIONS else _REVISIONS[0],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "tieline", "version": VERSION},
            "instructions": instructions,
        }

    def _call(self, number: object, params: Json) -> None:
        arguments = params.get("arguments") or {}

        def connected(connection: socket.socket) -> None:
            if str(number) not in self._calls:
                raise Problem("Cancelled.")
            self._calls[str(number)] = connection

        def conclude(result: Result) -> None:
            if self._calls.pop(str(number), False) is False:
                raise Problem("Cancelled.")
            content = [{"type": "text", "text": result.text}]
            self._write(number, result={"content": content, "isError": not result.ok})

        with contextlib.suppress(Problem):
            try:
                with client.calling(self._home, params["name"], arguments, connected) as result:
                    conclude(result)
            except Problem as problem:
                conclude(Result(str(problem), ok=False))

    def _cancel(self, number: str) -> None:
        """Hanging up tells the gateway that nobody waits any more."""
        if connection := self._calls.pop(number, None):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _write(self, number: object, **fields: Json) -> None:
        with self._writing:
            sys.stdout.buffer.write(encode({"jsonrpc": "2.0", "id": number, **fields}))
            sys.stdout.buffer.flush()


def _tool(verb: Verb) -> Json:
    schema = {
        "type": "object",
        "properties": {param.name: _property(param) for param in verb.params},
        "required": [param.name for param in verb.params if param.required],
    }
    hints = {"readOnlyHint": verb.read_only}
    return {"name": verb.name, "description": verb.help, "inputSchema": schema, "annotations": hints}


def _property(param: Param) -> Json:
    schema: Json = {"type": "string" if param.type == "path" else param.type, "description": param.help}
    if param.type == "array":
        schema["items"] = {"type": "string"}
    if param.choices:
        schema["enum"] = list(param.choices)
    if param.default:
        schema["default"] = param.default
    return schema


if __name__ == "__main__":
    Server(Home()).serve()
