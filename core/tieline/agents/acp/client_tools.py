"""ACP's `fs/*` and `terminal/*` methods, for an agent without a preset.

Some agents request permission only from a client that has these methods, and others call them with no
request. So each call needs an approval: one that the agent has just obtained for it, or a new one.
"""

import asyncio
import errno
import itertools
import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import convert

from tieline.agents.acp.terminal import Terminal
from tieline.agents.api import Choice, Tool
from tieline.agents.tools import Change, ToolCall, inside
from tieline_protocol.framing import Json

if TYPE_CHECKING:
    from tieline.agents.acp.session import AcpSession

CAPABILITIES = {"fs": {"readTextFile": True, "writeTextFile": True}, "terminal": True}
_MAX_FILE_BYTES = 8 << 20
_MAX_TERMINALS = 64
_SHELLS = frozenset(prefix + name for prefix in ("", "/bin/", "/usr/bin/") for name in ("sh", "bash", "zsh"))
_KIND_LABELS = {"read": "reads", "edit": "writes", "execute": "commands"}


class ClientTools:
    """Methods raise OSError for a call that fails or is rejected."""

    def __init__(self, session: AcpSession) -> None:
        self.terminals: dict[str, Terminal] = {}
        self.attachment_paths: set[Path] = set()
        self._session, self._cwd = session, session.spec.cwd
        self._approved_calls: list[ToolCall] = []
        self._always_allowed_kinds: set[str] = set()
        self._ids = itertools.count(1)

    def record_approval(self, call: ToolCall, *, is_always: bool) -> None:
        """After "always", the agent decides which calls of that kind need another request."""
        self._approved_calls.append(call)
        if is_always:
            self._always_allowed_kinds.add(call.kind)

    def expire_approvals(self) -> None:
        self._approved_calls.clear()

    def kill_terminals(self) -> None:
        for terminal in self.terminals.values():
            terminal.child.abort()

    async def handle_request(self, method: str, params: Json) -> Json:
        match method:
            case "fs/read_text_file":
                return await self._read_file(params)
            case "fs/write_text_file":
                return await self._write_file(params)
            case "terminal/create":
                return await self._create_terminal(params)
            case "terminal/output":
                return self.terminals[params["terminalId"]].get_output()
            case "terminal/wait_for_exit":
                return await self.terminals[params["terminalId"]].wait_for_exit()
            case "terminal/kill":
                self.terminals[params["terminalId"]].child.abort()
            case "terminal/release":
                self.terminals.pop(params["terminalId"]).child.abort()
        return {}

    async def _read_file(self, params: Json) -> Json:
        path = self._cwd / params["path"]
        target = inside(self._cwd, str(path))
        is_secrets_file = target == self._session.process.home.env.resolve()
        # An agent reads a file before an approved edit, so this does not use up the approval.
        is_approved = any(
            call.kind in ("read", "edit") and self._has_path(call, path) for call in self._approved_calls
        )
        if not ((target and not is_secrets_file) or is_approved or path in self.attachment_paths):
            await self._request_approval(ToolCall(self._cwd, "read", locations=[str(path)]))
        text = await asyncio.to_thread(_read_text, path)
        start, limit = max((params.get("line") or 1) - 1, 0), params.get("limit")
        lines = text.encode().splitlines(keepends=True)[start:]  # `str` would also split at a form feed.
        return {"content": b"".join(lines[:limit]).decode()}

    async def _write_file(self, params: Json) -> Json:
        path, content = self._cwd / params["path"], convert(params["content"], str)
        data = content.encode()
        old_content = await asyncio.to_thread(_read_text, path) if path.exists() else ""

        def is_same_write(call: ToolCall) -> bool:
            results = [call.arguments.get("content")]
            for change in call.changes:
                if self._cwd / change.path == path:
                    results.append(change.new if change.old in ("", old_content) else None)
                    results.append(old_content.replace(change.old, change.new, 1) if change.old else None)
            return call.kind == "edit" and self._has_path(call, path) and content in results

        if not self._consume_approval(is_same_write):
            change = Change(str(path), old_content, content)
            await self._request_approval(ToolCall(self._cwd, "edit", changes=[change]))
        path.parent.mkdir(parents=True, exist_ok=True)
        await asyncio.to_thread(path.write_bytes, data)
        return {}

    async def _create_terminal(self, params: Json) -> Json:
        if len(self.terminals) >= _MAX_TERMINALS:
            raise OSError(f"The session has {_MAX_TERMINALS} terminals. Call terminal/release first.")
        command, args = convert(params["command"], str), convert(params.get("args") or [], list[str])
        max_output_bytes = convert(params.get("outputByteLimit"), int | None)
        env, cwd = _parse_env(params.get("env")), self._cwd / (params.get("cwd") or "")
        # Without `args`, some agents send a whole command line as `command`.
        argv = [command, *args] if args else ["/bin/sh", "-c", command]
        is_shell_script = len(argv) == 3 and argv[0] in _SHELLS and argv[1] in ("-c", "-lc")
        command_line = argv[2] if is_shell_script else shlex.join(argv)

        def is_same_command(call: ToolCall) -> bool:
            arguments = call.arguments
            try:
                approved_argv = [*shlex.split(call.command), *(arguments.get("args") or ())]
            except ValueError:
                approved_argv = []
            return (
                call.kind == "execute"
                and (approved_argv == argv or (call.command == command_line and not arguments.get("args")))
                and self._cwd / (arguments.get("cwd") or "") == cwd
                and _parse_env(arguments.get("env")) == env
            )

        if not self._consume_approval(is_same_command):
            arguments = {"command": command_line, "cwd": str(cwd), "env": env}
            await self._request_approval(ToolCall(self._cwd, "execute", arguments=arguments))
        session = self._session
        env = session.process.env | env | {"TIELINE_TOKEN": session.spec.token}
        terminal_id = f"terminal-{next(self._ids)}"
        terminal = self.terminals[terminal_id] = await Terminal.start(argv, cwd, env, max_output_bytes)
        if session.cancelled or not session.process.alive:
            terminal.child.abort()
        return {"terminalId": terminal_id}

    def _has_path(self, call: ToolCall, path: Path) -> bool:
        return any(self._cwd / approved_path == path for approved_path in call.paths)

    def _consume_approval(self, is_match: Callable[[ToolCall], bool]) -> bool:
        if call := next(filter(is_match, self._approved_calls), None):
            self._approved_calls.remove(call)
        return call is not None and not self._session.cancelled

    async def _request_approval(self, call: ToolCall) -> None:
        session = self._session
        # The agent need not report this call, and a turn that used a tool must not run again unasked.
        session.hear(Tool(f"client-tool-{next(self._ids)}", call.headline(), finished=True))
        if call.kind in self._always_allowed_kinds and session.listener and not session.cancelled:
            return
        choices = [
            Choice("once", "Allow", "allow_once"),
            Choice("always", f"Allow {_KIND_LABELS[call.kind]} for this session", "allow_always"),
            Choice("reject", "Reject", "reject_once"),
        ]
        answer = await session.ask(call.approval(choices))
        if answer not in ("once", "always"):
            raise PermissionError("The user did not allow this.")
        if answer == "always":
            self._always_allowed_kinds.add(call.kind)


def _parse_env(variables: Json | list[Json] | None) -> dict[str, str]:
    if isinstance(variables, list):
        variables = {variable["name"]: variable["value"] for variable in variables}
    return convert(variables or {}, dict[str, str])


def _read_text(path: Path) -> str:
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    if not path.is_file() or path.stat().st_size > _MAX_FILE_BYTES:
        raise OSError(f"{path} is not a regular file of at most {_MAX_FILE_BYTES} bytes.")
    try:
        return path.read_bytes().decode()
    except UnicodeDecodeError:
        raise OSError(f"{path} is not UTF-8 text.") from None
