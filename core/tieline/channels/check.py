"""A black-box conformance run: what a bridge does right, what it earns, and how to mend each miss."""

import asyncio
import os
import re
import tempfile
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from tieline.addresses import Place
from tieline.channels import variables
from tieline.channels.trial import Trial
from tieline_protocol.errors import BridgeError
from tieline_protocol.framing import Json

_EXIT_SECONDS = 3
_UNKNOWN_OP = "tieline_check"
_TEXT = "A test from tieline channels check."
_FAILED_IMPORT = re.compile(
    r"ModuleNotFoundError|ImportError|Cannot find (module|package)|LoadError|: not found"
)
_FLUSH = "Flush stdout after each line: in Python, print(..., flush=True)."
_BY_MESSAGE_FIELD = {
    "msg_id": "a redelivered message starts no second turn",
    "sent_at": "a stale request is offered, not run",
    "thread": "each thread is a conversation",
}


class Finding(NamedTuple):
    name: str
    level: Literal["ok", "note", "fail"]
    """A note is a guarantee that is not earned, or that this run could not see."""
    text: str
    evidence: str = ""
    """The bridge's own words."""


class Check:
    def __init__(self, trial: Trial, env: Mapping[str, str], seconds: float) -> None:
        self._trial, self._env, self._seconds = trial, env, seconds
        self._findings: list[Finding] = []

    async def run(self, listen: float, post: str | None) -> list[Finding]:
        """`post` is the chat in which the ops may be tried. Without it none reaches the platform."""
        trial = self._trial
        async with trial:
            await trial.until(lambda: trial.was_ready or trial.state == "failed", self._seconds)
            if is_ready := trial.state == "running":
                self._add("ready", "ok", "It starts, and says that it is ready.", trial.warning)
                if await self._responds() and post:
                    await self._try_ops(Place(trial.name, post))
                await trial.until(lambda: trial.messages, listen)
            if trial.has_ended:
                self._explain_death()
            else:
                await self._close(is_ready)
        self._judge_output()
        self._judge_variables()
        if is_ready:
            self._judge_messages()
            self._judge_retries()
            if not post:
                self._add("ops", "note", "Nothing was posted. With `--post CHAT`, each op is tried there.")
        return self._findings

    def _add(self, name: str, level: Literal["ok", "note", "fail"], text: str, evidence: str = "") -> None:
        self._findings.append(Finding(name, level, text, evidence))

    async def _call(self, op: str, place: Place, **fields: Any) -> Json:
        async with asyncio.timeout(self._seconds):
            return await self._trial.call(op, place, **fields)

    async def _responds(self) -> bool:
        try:
            await self._call(_UNKNOWN_OP, Place(self._trial.name, _UNKNOWN_OP))
            kind = None
        except BridgeError as error:
            kind = error.kind
        except TimeoutError:
            advice = 'Answer each line that has an `id`, known or not, with {"id": ID, "ok": ...}.'
            self._add("responses", "fail", f"An op got no response. {advice} {_FLUSH}")
            return False
        if self._trial.child.gone:
            self._add("responses", "fail", "It ended on an op that it does not know. Respond, and go on.")
            await self._trial.until(lambda: False, self._seconds)
            return False
        self._add("responses", "ok", "It responds to an op, with the op's id.")
        if kind != "unsupported":
            self._add("unsupported", "note", 'Answer an unknown op with "ok": false, "kind": "unsupported".')
        return True

    async def _try_ops(self, place: Place) -> None:
        trial, key = self._trial, os.urandom(8).hex()
        text: Json = {"text": _TEXT, "plain": True, "status": False}
        await self._try("typing", place, optional=True)
        if (sent := await self._try("send", place, **text, key=key)) is None:
            return
        if trial.can("find") and (found := await self._try("find", place, key=key)):
            self._expect(found.get("msg_id") == sent.get("msg_id"), "find", "Give the `msg_id` of the send.")
        if trial.manifest.can_edit:
            self._expect("msg_id" in sent, "send", "With `can_edit`, respond with the new `msg_id`.")
            edit: Json = text | {"text": f"{_TEXT} Edited.", "msg_id": sent.get("msg_id")}
            await self._try("edit", place, **edit)
            await self._try("delete", place, msg_id=sent.get("msg_id"))
        if trial.manifest.buttons:
            options = [{"value": "tl:0000000000000000.0", "label": "A test"}]
            await self._try("ask", place, **text, options=options, key=f"{key}a")
        with tempfile.NamedTemporaryFile("w", prefix="check-", suffix=".txt") as file:
            print(_TEXT, file=file, flush=True)
            await self._try("send_file", place, optional=True, path=file.name, caption="", key=f"{key}f")

    async def _try(self, op: str, place: Place, *, optional: bool = False, **fields: Any) -> Json | None:
        try:
            response = await self._call(op, place, **fields)
        except TimeoutError:
            self._add(op, "fail", f"`{op}` got no response. Each op needs one, with its `id`. {_FLUSH}")
        except BridgeError as error:
            is_harmless = optional and not self._trial.child.gone
            self._add(op, "note" if is_harmless else "fail", f"`{op}` did not work.", str(error))
        else:
            self._add(op, "ok", f"`{op}` works.")
            return response
        return None

    def _expect(self, holds: bool, name: str, advice: str) -> None:
        if not holds:
            self._add(name, "fail", advice)

    def _explain_death(self) -> None:
        trial = self._trial
        if trial.state == "failed":
            self._add("ready", "fail", "It gave up. Check the values of its variables.", trial.detail)
        elif _FAILED_IMPORT.search(trial.detail):
            advice = "Install it in the folder (Python uses a .venv there), or do without it."
            self._add("import", "fail", f"It needs something that is not installed. {advice}", trial.detail)
        else:
            self._add("running", "fail", "It ended by itself. It must run until stdin closes.", trial.detail)

    async def _close(self, is_ready: bool) -> None:
        trial = self._trial
        state, detail = trial.state, trial.detail
        trial.child.close()
        if await trial.until(lambda: trial.has_ended, max(_EXIT_SECONDS, self._seconds / 2)):
            self._add("exit", "ok", "It exits when stdin closes.")
        else:
            advice = "Exit at the end of input, even if a thread or a timer is still at work."
            self._add("exit", "fail", f"It did not exit when stdin closed. {advice}")
            trial.child.abort()
        if is_ready:
            return
        if state != "starting":
            self._add("ready", "fail", "It cannot reach its platform. Check its variables.", detail)
        elif trial.was_ready:
            self._add("flush", "fail", f"`ready` came out only when it exited. {_FLUSH}")
        else:
            advice = f'Print {{"event": "ready"}} and a newline once it is connected. {_FLUSH}'
            last_words = "\n".join(trial.child.last_words)
            self._add("ready", "fail", f"It was not ready in {self._seconds:g} s. {advice}", last_words)

    def _judge_output(self) -> None:
        if skipped := self._trial.skipped:
            advice = "Print one JSON object per line there, and logs on stderr."
            self._add("stdout", "fail", f"Some of stdout is not protocol. {advice}", "\n".join(skipped[:5]))
        else:
            self._add("stdout", "ok", "Nothing but the protocol is on stdout.")

    def _judge_variables(self) -> None:
        last_words = "\n".join(self._trial.child.last_words)
        for name in variables.unnamed(self._trial.folder):
            matters = name in last_words or (name in self._env and not self._trial.folder.is_bundled)
            text = f"The code reads {name}, but gets it only if `requires_env` or `optional_env` names it."
            self._add("variables", "fail" if matters else "note", text)
        if warnings := self._trial.folder.detail:
            self._add("manifest", "note", warnings)

    def _judge_messages(self) -> None:
        trial = self._trial
        if not (messages := trial.messages):
            advice = "To see what its fields earn, write to the bot during a check with `--listen 30`."
            self._add("messages", "note", f"No message came. {advice}")
            return
        if any(trial.is_owner(message.sender, *message.sender_aliases) for message in messages):
            self._add("owner", "ok", "A message came from the owner.")
        else:
            text = "No message had the owner's id as its `sender`, so each would be ignored. They came from:"
            self._add("owner", "note", text, ", ".join(repr(message.sender[:80]) for message in messages[:5]))
        self._earns(not trial.unacknowledgeable, "ack", "no message is lost in a crash")
        for field, guarantee in _BY_MESSAGE_FIELD.items():
            self._earns(any(getattr(message, field) for message in messages), field, guarantee)

    def _judge_retries(self) -> None:
        if self._trial.ready.key_window or self._trial.can("find"):
            self._add("retries", "ok", "A send that is cut short is settled with no repeat.")
        else:
            advice = "State `key_window` in `ready`, or offer the op `find`."
            self._add("retries", "note", f"A send that is cut short may be repeated once. {advice}")

    def _earns(self, does: bool, field: str, guarantee: str) -> None:
        if does:
            self._add(field, "ok", f"Messages carry `{field}`, so {guarantee}.")
        else:
            self._add(field, "note", f"Add `{field}` to messages, so that {guarantee}.")
