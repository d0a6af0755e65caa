"""The driver for pi's RPC mode: one session for each process."""

import asyncio
import contextlib
import json
import os
from typing import Any

from tieline.agents import dialogs, prompts
from tieline.agents.api import (
    Choice,
    Ending,
    Listener,
    Models,
    Notice,
    Prompt,
    SessionSpec,
    Text,
    Thinking,
    Tool,
    Usage,
)
from tieline.agents.driver import LineProcess
from tieline.agents.presets import PRESETS, own_tools
from tieline.agents.tools import Change, ToolCall, inside, kind_of
from tieline.agents.turns import DrivenSession
from tieline.errors import Problem
from tieline.render import code
from tieline.tasks import spawn
from tieline_protocol.framing import Json

_MARK = "tieline-asks"  # What pi_extension.js names its command and its dialogs.
_DIALOGS = ("confirm", "select", "input", "editor")
_HARMLESS = frozenset(["tool_search", *own_tools("mcp__tieline__")])
_LISTING = ("ls", "find")
_READING = ("read", "grep")


class Process(LineProcess):
    async def start(self) -> None:
        spec = self.spec
        self.session = PiSession(self, spec)
        self.session.resumed = bool(spec.resume and spec.save and os.path.isfile(spec.resume))
        for_extension: Json = {"instructions": prompts.paragraphs(spec.instructions, spec.briefing)}
        if server := self.mcp_server(spec):
            for_extension["mcp"] = server
        self.env["TIELINE_PI"] = json.dumps(for_extension)
        await self.connect(["--session", spec.resume] if spec.resume and self.session.resumed else [])

    async def open(self, spec: SessionSpec) -> PiSession:
        # pi states no version. This command came after the event that marks a turn's end.
        if not (await self.exchange({"type": "clear_queue"})).get("success"):
            raise Problem(f"{self.name} is too old. Update it: `npm install -g {PRESETS['pi'].package}`.")
        listed = (await self.call("get_commands"))["commands"]
        commands = {command["name"]: command.get("description") or "" for command in listed}
        if commands.pop(_MARK, None) is None:
            refusal = f"{self.name} did not load the extension that makes it ask, so it was not used."
            raise Problem(f"{refusal}{self.last_words()}Update it, or {self.advice.other_agent}.")
        self.session.commands = commands
        await self.session.restore_model()
        await self.session.refresh()
        return self.session

    async def call(self, command: str, *, patient: bool = False, **fields: Any) -> Json:
        response = await self.exchange({"type": command, **fields}, patient=patient)
        if not response.get("success"):
            raise self.failure(str(response.get("error")))
        return response.get("data") or {}

    def receive(self, message: Json) -> None:
        if message["type"] == "response":
            self.child.settle(message)
        self.session.take(message)


class PiSession(DrivenSession):
    def __init__(self, process: Process, spec: SessionSpec) -> None:
        super().__init__(process, spec)
        self.process = process
        self._state: Json = {}
        self._tools: dict[str, ToolCall] = {}
        self._always_allowed: set[str] = set()
        self._attached: set[str] = set()
        self._last_message: Json = {}
        self._settled = asyncio.Event()
        self._settled.set()
        self._steered = False

    async def refresh(self) -> None:
        self._state = await self.process.call("get_state")
        if self.resumed or self.id:  # pi writes no file before the first prompt.
            self.id = self._state.get("sessionFile")

    async def run(self, prompt: Prompt) -> Ending:
        images = await prompts.inline("image", list(filter(prompts.is_image, prompt.files)))
        text = prompts.with_paths(prompt)
        self._attached.update(str(file.path) for file in prompt.files)
        self.id = self._state.get("sessionFile")
        self._last_message = {}
        try:
            await self._run_once(text, images)
            while self._steered and not self.cancelled:
                # Steering that came just too late for the run would wait in pi for the next prompt.
                self._steered = False
                if late := (await self.process.call("clear_queue")).get("steering"):
                    await self._run_once(prompts.paragraphs(*late), [])
        finally:
            self._settled.set()
            self._tools.clear()
        if prompts.is_command(text):
            await self.refresh()  # An extension's command may change the session or the model.
        reason = self._last_message.get("stopReason")
        if reason == "error":
            raise self.process.failure(self._last_message.get("errorMessage") or "no reason given")
        return "limit" if reason == "length" else "cancelled" if reason == "aborted" else "done"

    async def _run_once(self, text: str, images: list[dict[str, str]]) -> None:
        if self.cancelled:
            return
        self._settled.clear()
        # As a follow-up, the prompt waits behind any run that an extension began, and is not refused.
        fields = {"message": text, "images": images, "streamingBehavior": "followUp"}
        accepted = await self.process.call("prompt", patient=True, **fields)
        if accepted.get("disposition") == "handled":
            return
        if self.cancelled:
            self.interrupt()  # The first abort may have come before there was a run to end.
        await self.process.outlive(self._settled)

    def interrupt(self) -> None:
        self.process.child.write({"type": "clear_queue"})
        self.process.child.write({"type": "abort"})

    async def steer(self, text: str) -> bool:
        if self._settled.is_set() or self.cancelled:
            return False
        self._steered = True
        await self.process.call("steer", message=text)
        return True

    async def compact(self, focus: str, listener: Listener) -> Ending:
        return await self.take_turn(self._compact(focus), listener)

    async def _compact(self, focus: str) -> Ending:
        await self.process.call("compact", patient=True, **({"customInstructions": focus} if focus else {}))
        return "done"

    async def models(self) -> Models:
        available = (await self.process.call("get_available_models"))["models"]
        current = self._state.get("model")
        choices = [Choice(_model_id(model), model.get("name") or model["id"]) for model in available]
        return Models(current and _model_id(current), choices)

    async def set_model(self, model: str) -> None:
        provider, _, name = model.partition("/")
        await self.process.call("set_model", provider=provider, modelId=name)
        await self.refresh()

    def take(self, event: Json) -> None:
        match event["type"]:
            case "message_update" if event["assistantMessageEvent"]["type"] == "text_delta":
                self.hear(Text(event["assistantMessageEvent"]["delta"]))
            case "message_start" if event["message"]["role"] == "assistant":
                if self._last_message.get("stopReason") == "stop":
                    self.hear(Text("\n\n"))
            case "message_end" if event["message"]["role"] == "assistant":
                self._last_message = event["message"]
                self._count(event["message"].get("usage") or {})
            case "tool_execution_start":
                self._announce(event)
            case "tool_execution_end" if call := self._tools.pop(event["toolCallId"], None):
                self.hear(Tool(event["toolCallId"], call.headline(), finished=True))
            case "response":
                if (
                    event.get("command") == "prompt"
                    and (event.get("data") or {}).get("disposition") == "started"
                ):
                    self._settled.clear()  # What settled before this was an extension's run, not ours.
            case "agent_settled":
                self._settled.set()
            case "extension_ui_request" if event["method"] in _DIALOGS:
                spawn(self._answer(event))
            case "extension_ui_request" if event["method"] == "notify":
                self.hear(Notice(event["message"]))
            case "extension_error":
                self.hear(Notice(f"An extension of pi failed: {code(self.process.scrub(event['error']))}"))
            case _:
                self.hear(Thinking())

    def _count(self, usage: Json) -> None:
        taken = sum(usage.get(part, 0) for part in ("input", "cacheRead", "cacheWrite"))
        given, cost = usage.get("output", 0), (usage.get("cost") or {}).get("total", 0)
        window = (self._state.get("model") or {}).get("contextWindow", 0)
        if taken or given:
            self.hear(Usage(taken, given, cost, "USD" if cost else "", taken + given, window))

    def _announce(self, event: Json) -> ToolCall:
        name, arguments = event["toolName"], event.get("args") or {}
        call = self._tools[event["toolCallId"]] = ToolCall(self.spec.cwd, kind_of(name), name, arguments)
        self.hear(Tool(event["toolCallId"], call.headline()))
        return call

    async def _answer(self, dialog: Json) -> None:
        reply: Json = {"cancelled": True}
        try:
            with contextlib.suppress(TimeoutError):  # By then pi has answered for itself.
                async with asyncio.timeout(dialog["timeout"] / 1000 if dialog.get("timeout") else None):
                    key, value = await self._ask_dialog(dialog)
                reply = reply if value is None else {key: value}
        finally:
            self.process.child.write({"type": "extension_ui_response", "id": dialog["id"], **reply})

    async def _ask_dialog(self, dialog: Json) -> tuple[str, object]:
        match dialog["method"]:
            case "confirm" if dialog["title"] == _MARK:
                return "confirmed", await self._permit(self._announce(json.loads(dialog["message"])))
            case "confirm":
                return "confirmed", await dialogs.confirm(self, dialog)
            case "select":
                picked = await dialogs.select(self, dialog, dialog["options"])
                return "value", None if picked is None else dialog["options"][picked]
            case _:
                return "value", await dialogs.type_in(self, dialog)

    def _is_harmless(self, call: ToolCall) -> bool:
        """It only looks, and only at an attachment or in the folder, which may hold tieline's secrets."""
        if call.title not in (*_LISTING, *_READING):
            return call.title in _HARMLESS
        path = str(call.arguments.get("path") or ".")
        if not (target := inside(self.spec.cwd, path)):
            return path in self._attached
        return call.title in _LISTING or not self.process.home.env.resolve().is_relative_to(target)

    async def _permit(self, call: ToolCall) -> bool:
        if self._is_harmless(call):
            return True
        if call.title in self._always_allowed and self.listener and not self.cancelled:
            return True
        if call.kind == "edit":
            call.changes = _changes(call.arguments)
        choices = [
            Choice("once", "Allow", "allow_once"),
            Choice("always", f"Allow {call.title} for this session", "allow_always"),
            Choice("reject", "Reject", "reject_once"),
        ]
        answer = await self.ask(call.approval(choices))
        if answer == "always":
            self._always_allowed.add(call.title)
        return answer in ("once", "always")


def _changes(arguments: Json) -> list[Change]:
    path = arguments.get("path", "")
    if "content" in arguments:
        return [Change(path, "", arguments["content"])]
    return [Change(path, edit["oldText"], edit["newText"]) for edit in arguments.get("edits") or ()]


def _model_id(model: Json) -> str:
    return f"{model['provider']}/{model['id']}"
