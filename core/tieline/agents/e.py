"""The driver for `e rpc`, protocol 2: one session for each process. `e` has no permission step."""

import os
from collections.abc import Sequence
from typing import Any

from tieline.agents import dialogs, prompts
from tieline.agents.api import (
    Choice,
    Ending,
    Listener,
    Models,
    Notice,
    PastSession,
    Prompt,
    SessionSpec,
    Text,
    Thinking,
    Tool,
    Usage,
)
from tieline.agents.driver import LineProcess
from tieline.agents.tools import ToolCall, kind_of
from tieline.agents.turns import DrivenSession
from tieline.errors import Problem
from tieline.programs import output_of
from tieline.render import code
from tieline.tasks import spawn
from tieline_protocol.framing import Json

_PROTOCOL = 2
_MOST_IMAGES = 10
_LONGEST_PROMPT = 9 * 1024 * 1024  # A request of 10 MiB ends the process.


class Process(LineProcess):
    async def start(self) -> None:
        self.session = ESession(self, self.spec)
        await self.connect()
        if (await self.call("hello", ask=True)).get("protocol") != _PROTOCOL:
            raise Problem(
                f"{self.name} does not speak version {_PROTOCOL} of its RPC protocol, as tieline does."
            )

    async def open(self, spec: SessionSpec) -> ESession:
        params: Json = {"cwd": str(spec.cwd), "save": spec.save, "tool_mode": spec.tools}
        if spec.resume and spec.save and os.path.isfile(spec.resume):
            params["resume"] = spec.resume
        response = await self.exchange({"method": "session.create", "params": params})
        if "trust" in str(response.get("error")).lower():
            await self._trust(spec)
            response = await self.exchange({"method": "session.create", "params": params})
        self.session.begin(self._result(response), resumed="resume" in params)
        await self.session.restore_model()
        return self.session

    async def _trust(self, spec: SessionSpec) -> None:
        if not spec.trusted:
            raise Problem(
                f"{self.name} works only in folders that you trust. "
                f"Run {code(f'e trust {spec.cwd}')}{self.advice.where}."
            )
        command = self.command()
        command[command.index("rpc") :] = ["trust", str(spec.cwd)]
        await output_of(command, cwd=spec.cwd, env=self.env)

    async def call(self, method: str, *, patient: bool = False, **params: Any) -> Json:
        return self._result(await self.exchange({"method": method, "params": params}, patient=patient))

    def _result(self, response: Json) -> Json:
        if response.get("error") is not None:
            raise self.failure(str(response["error"]))
        return response.get("result") or {}

    def send(self, method: str, **params: Any) -> None:
        """Make a request whose response does not matter."""
        self.child.write({"id": 0, "method": method, "params": params})

    def receive(self, message: Json) -> None:
        if "type" in message:
            self.session.take(message)
        else:
            self.child.settle(message)

    async def stop(self) -> None:
        if self.child:
            self.send("shutdown")  # At the end of its input, `e` would first finish a running turn.
        await super().stop()


class ESession(DrivenSession):
    def __init__(self, process: Process, spec: SessionSpec) -> None:
        super().__init__(process, spec)
        self.process = process
        self._handle = self._model = self._instructions = ""
        self._titles: dict[str, str] = {}

    def begin(self, created: Json, *, resumed: bool) -> None:
        self._handle, self._model, self.resumed = created["session"], created["model"], resumed
        if resumed:
            self.id = self.spec.resume
        else:
            self._instructions = self.spec.instructions

    async def _call(self, method: str, **params: Any) -> Json:
        return await self.process.call(f"session.{method}", session=self._handle, **params)

    async def run(self, prompt: Prompt) -> Ending:
        text = prompts.with_paths(prompt)
        if len(text.encode(errors="replace")) > _LONGEST_PROMPT:
            raise Problem(f"That message is too long for {self.process.name}. Send it as a file.")
        images = [str(file.path) for file in prompt.files if prompts.is_image(file)][:_MOST_IMAGES]
        seen = {"images": images} if images and await self._sees_images() else {}
        if self.cancelled:
            return "cancelled"
        if not prompts.is_command(text):
            text, self._instructions = prompts.paragraphs(self._instructions, text), ""
        return await self._turn_of("prompt", prompt=text, **seen)

    async def _turn_of(self, method: str, **params: Any) -> Ending:
        result = await self._call(method, patient=True, **params)
        self._titles.clear()
        self.id = result.get("path") or self.id
        usage, cost = result.get("usage") or {}, result.get("cost_usd") or 0
        self.hear(
            Usage(usage.get("prompt_tokens", 0), usage.get("output_tokens", 0), cost, "USD" if cost else "")
        )
        if result.get("error"):
            raise self.process.failure(str(result["error"]))
        return "cancelled" if result.get("aborted") else "done"

    async def _sees_images(self) -> bool:
        listed = (await self.process.call("models.list"))["models"]
        return any(entry["model"] == self._model and entry.get("image_input") for entry in listed)

    def interrupt(self) -> None:
        self.process.send("session.interrupt", session=self._handle)

    async def steer(self, text: str) -> bool:
        request = {"method": "session.steer", "params": {"session": self._handle, "text": text}}
        return (await self.process.exchange(request)).get("error") is None

    async def compact(self, focus: str, listener: Listener) -> Ending:
        return await self.take_turn(self._turn_of("compact", **({"focus": focus} if focus else {})), listener)

    async def models(self) -> Models:
        listed = (await self.process.call("models.list"))["models"]
        return Models(self._model, [Choice(entry["model"], entry["model"]) for entry in listed])

    async def set_model(self, model: str) -> None:
        self._model = (await self._call("set", model=model))["model"]

    async def past_sessions(self) -> Sequence[PastSession]:
        listed = (await self.process.call("session.list", cwd=str(self.spec.cwd)))["sessions"]
        return [
            PastSession(past["path"], past.get("name") or past["title"] or "", past["cwd"]) for past in listed
        ]

    def take(self, event: Json) -> None:
        match event["type"]:
            case "text":
                self.hear(Text(event["delta"]))
            case "tool_batch":
                for call in event["calls"]:
                    self._titles[call["id"]] = self._headline(call)
                    self.hear(Tool(str(call["id"]), self._titles[call["id"]]))
            case "tool_start" | "tool_end":
                title = self._titles.get(event["id"], "Using a tool")
                self.hear(Tool(str(event["id"]), title, finished=event["type"] == "tool_end"))
            case "warning" | "notice" if "message" in event:
                self.hear(Notice(self.process.scrub(event["message"])))
            case "discarded":
                lost = ", ".join(map(code, event["prompts"]))
                self.hear(Notice(f"The turn ended before the agent read this: {lost}"))
            case "ask":
                spawn(self._answer(event))
            case _:
                self.hear(Thinking())

    def _headline(self, call: Json) -> str:
        target = call.get("target") or ""
        arguments = dict.fromkeys(("command", "pattern", "path"), target)
        return ToolCall(
            self.spec.cwd, kind_of(call["name"]), f"{call['name']} {target}", arguments
        ).headline()

    async def _answer(self, ask: Json) -> None:
        result = None
        try:
            result = await self._ask_dialog(ask["method"], ask["params"])
        finally:
            self.process.send("ask.reply", ask=ask["ask"], result=result or {"cancelled": True})

    async def _ask_dialog(self, method: str, dialog: Json) -> Json | None:
        match method:
            case "ui.confirm" if (confirmed := await dialogs.confirm(self, dialog)) is not None:
                return {"confirmed": confirmed}
            case "ui.select":
                options = [{"label": one} if isinstance(one, str) else one for one in dialog["options"]]
                picked = await dialogs.select(self, dialog, [option["label"] for option in options])
                if picked is not None:
                    label = options[picked]["label"]
                    return {"value": options[picked].get("value", label), "label": label}
            case "ui.input" | "ui.editor" if (text := await dialogs.type_in(self, dialog)) is not None:
                return {"text": text}
        return None
