"""The built-in agent: it runs the command that you type, once you approve it.

An ACP agent on the standard library alone, run as a script.
"""

import contextlib
import itertools
import json
import os
import queue
import re
import signal
import subprocess
import sys
import threading
from typing import Any

Json = dict[str, Any]

_KEPT_BYTES = 6000  # Of a long output's start, and again of its end.
_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_OPTIONS = [
    {"optionId": "allow", "name": "Allow", "kind": "allow_once"},
    {"optionId": "reject", "name": "Reject", "kind": "reject_once"},
]
_writing = threading.Lock()
_numbers = itertools.count(1)


def send(**message: Any) -> None:
    with _writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


class Turn:
    def __init__(self, session: str, cwd: str, command: str) -> None:
        self.session, self.cwd, self.command = session, cwd, command
        self.id = f"command-{next(_numbers)}"
        self.verdict: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._cancelled = False
        self._process: subprocess.Popen[bytes] | None = None
        self._starting = threading.Lock()

    def run(self, request: object) -> None:
        call = {"toolCallId": self.id, "title": self.command, "kind": "execute"}
        permission = {"sessionId": self.session, "toolCall": call, "options": _OPTIONS}
        send(id=self.id, method="session/request_permission", params=permission)
        try:
            answer = self._execute() if self.verdict.get() else "Not run."
        except (OSError, ValueError) as error:
            answer = f"Not run:\n\n{fenced(str(error))}"
        self._update("tool_call_update", toolCallId=self.id, status="completed")
        if not self._cancelled:
            self._update("agent_message_chunk", content={"type": "text", "text": answer})
        send(id=request, result={"stopReason": "cancelled" if self._cancelled else "end_turn"})

    def cancel(self) -> None:
        with self._starting:
            self._cancelled = True
            self.verdict.put(False)
            self._end_group()

    def _end_group(self) -> None:
        if self._process:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _execute(self) -> str:
        with self._starting:
            if self._cancelled:
                return ""
            process = self._process = subprocess.Popen(
                [os.environ.get("SHELL") or "/bin/sh", "-c", self.command],
                cwd=self.cwd,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                process_group=0,
            )
        with process:
            assert process.stdout
            start, end, skipped = process.stdout.read(_KEPT_BYTES), b"", 0
            while more := process.stdout.read(1 << 16):
                skipped += max(len(end) + len(more) - _KEPT_BYTES, 0)
                end = (end + more)[-_KEPT_BYTES:]
        self._process = None
        gap = f"\n… {skipped:,} bytes left out …\n".encode() if skipped else b""
        output = _TERMINAL_CODES.sub("", (start + gap + end).decode(errors="replace")).rstrip()
        if process.returncode:
            return f"{fenced(output) if output else ''}\n\nExit status {process.returncode}.".lstrip()
        return fenced(output) if output else "Done, with no output."

    def _update(self, kind: str, **update: Any) -> None:
        params = {"sessionId": self.session, "update": {"sessionUpdate": kind, **update}}
        send(method="session/update", params=params)


def fenced(text: str) -> str:
    ticks = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{ticks}\n{text}\n{ticks}"


class Shell:
    def __init__(self) -> None:
        self.folders: dict[str, str] = {}
        self.turns: dict[str, Turn] = {}

    def receive(self, message: Json) -> None:
        params = message.get("params") or {}
        session = params.get("sessionId") or os.urandom(8).hex()
        match message.get("method"):
            case "initialize":
                # Taking a system prompt, to ignore it, keeps instructions out of the command.
                offers: Json = {"sessionCapabilities": {"resume": {}, "close": {}, "systemPrompt": {}}}
                send(id=message["id"], result={"protocolVersion": 1, "agentCapabilities": offers})
            case "session/new" | "session/resume":
                self.folders[session] = params["cwd"]
                send(id=message["id"], result={"sessionId": session})
            case "session/close":
                self.folders.pop(session, None)
                self.turns.pop(session, None)
                send(id=message["id"], result={})
            case "session/prompt":
                turn = self.turns[session] = Turn(session, self.folders[session], params["prompt"][0]["text"])
                threading.Thread(target=turn.run, args=[message["id"]], daemon=True).start()
            case "session/cancel" if session in self.turns:
                self.turns[session].cancel()
            case None:
                outcome = (message.get("result") or {}).get("outcome") or {}
                for turn in self.turns.values():
                    if turn.id == message["id"]:
                        turn.verdict.put(outcome.get("optionId") == "allow")
            case _ if "id" in message:
                send(id=message["id"], error={"code": -32601, "message": "Method not found"})


def main() -> None:
    shell = Shell()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        for line in sys.stdin.buffer:
            shell.receive(json.loads(line))
    finally:
        _writing.acquire(timeout=1)  # No turn may be writing to stdout as the interpreter ends.
        for turn in shell.turns.values():
            turn.cancel()


if __name__ == "__main__":
    main()
