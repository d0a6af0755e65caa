"""One session of an ACP agent."""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, get_args, get_type_hints

from msgspec import structs

from tieline.agents import prompts
from tieline.agents.acp import modes
from tieline.agents.acp.client_tools import ClientTools
from tieline.agents.acp.errors import Refused
from tieline.agents.acp.updates import Updates
from tieline.agents.api import Choice, Ending, Listener, Models, PastSession, Prompt, Question, SessionSpec
from tieline.agents.tools import ToolCall
from tieline.agents.turns import DrivenSession
from tieline.errors import Problem
from tieline.render import code
from tieline_protocol.framing import Json

if TYPE_CHECKING:
    from tieline.agents.acp.process import Process

_ENDINGS: dict[object, Ending] = {
    "cancelled": "cancelled",
    "max_tokens": "limit",
    "max_turn_requests": "limit",
    "refusal": "refusal",
}
_CHOICE_KINDS = get_args(get_type_hints(Choice)["kind"])
_COMMANDS_SECONDS = 2  # An agent lists its commands just after the session opens, or never.


class AcpSession(DrivenSession):
    def __init__(
        self, process: Process, spec: SessionSpec, session_id: str, opened: Json, *, resumed: bool
    ) -> None:
        super().__init__(process, spec)
        self.process, self.resumed = process, resumed
        self.takes_audio = process.takes("audio")
        self.options: list[Json] = opened.get("configOptions") or []
        self.updates = Updates(
            self, banner=((opened.get("_meta") or {}).get("piAcp") or {}).get("startupInfo")
        )
        self.client_tools = ClientTools(self)
        self._wire_id = session_id
        self._listed_modes: list[Json] = (opened.get("modes") or {}).get("availableModes") or []
        self._listed_models: Json = opened.get("models") or {}
        in_band = not process.offers("systemPrompt")
        self._instructions = spec.instructions if in_band and not resumed else ""
        self._briefing = spec.briefing if in_band and process.takes("embeddedContext") else ""
        # Resumed before it has had its instructions, a session would never get them.
        self.id = None if self._instructions else session_id

    async def _call(self, method: str, *, patient: bool = False, **params: Any) -> Json:
        return await self.process.call(method, {"sessionId": self._wire_id, **params}, patient=patient)

    async def make_it_ask(self) -> None:
        """Some agents forget their mode when they resume, and misreport it, so it is always set."""
        agent = self.process.agent
        if mode := modes.find_asking_mode(self._listed_modes) if agent.is_generic else agent.asking_mode:
            await self._set_asking_mode(mode, "session/set_mode", modeId=mode)
        # An option of category `mode` duplicates the session's modes.
        options = [option for option in self.options if not (mode and option.get("category") == "mode")]
        for option_id, value in modes.find_asking_options(options if agent.is_generic else ()).items():
            await self._set_asking_mode(value, "session/set_config_option", configId=option_id, value=value)

    async def _set_asking_mode(self, mode: str, method: str, **params: Any) -> None:
        try:
            await self._call(method, **params)
        except Refused as refusal:
            raise Problem(
                f"{self.process.name} would not go into its {code(mode)} mode, in which it asks before it "
                f"acts, so it was not used:\n\n{self.process.quote(refusal.reason)}\n\n"
                f"Update it, or {self.spec.advice.other_agent}."
            ) from None
        self.asking_mode = mode

    async def run(self, prompt: Prompt) -> Ending:
        media = await self._media(prompt) if prompt.files else []
        self.client_tools.attachment_paths.update(file.path for file in prompt.files)
        text = prompts.escape_file_mentions(prompts.with_paths(prompt), self.spec.cwd)
        if self.process.agent.drops_unknown_commands and text.lstrip().startswith("/"):
            name = text.split()[0].removeprefix("/")
            if name not in await self._own_commands():
                text = f"The message:\n\n{text}"
        if self.cancelled:
            return "cancelled"
        if not prompts.is_command(text):
            text = prompts.paragraphs(self._instructions, text)
            if self._briefing:
                resource = {"uri": "tieline:briefing", "mimeType": "text/markdown", "text": self._briefing}
                media.append({"type": "resource", "resource": resource})
            self._instructions = self._briefing = ""
            self.id = self._wire_id
        try:
            blocks = [{"type": "text", "text": text}, *media]
            result = await self._call("session/prompt", patient=True, prompt=blocks)
        finally:
            self.updates.end_turn()
            self.client_tools.expire_approvals()
        self.updates.count_tokens(result)
        return _ENDINGS.get(result.get("stopReason"), "done")

    async def _media(self, prompt: Prompt) -> list[Json]:
        images = [file for file in prompt.files if prompts.is_image(file) and self.process.takes("image")]
        sounds = [file for file in prompt.files if file.mime.startswith("audio/") and self.takes_audio]
        return [*await prompts.inline("image", images), *await prompts.inline("audio", sounds)]

    def interrupt(self) -> None:
        self.client_tools.kill_terminals()
        self.process.send(method="session/cancel", params={"sessionId": self._wire_id})

    async def steer(self, text: str) -> bool:
        """By an extension of ACP that Claude's and Codex's adapters share."""
        if not (self.process.steers and self.listener) or self.cancelled:
            return False
        never_a_new_turn = {"steering": {"idleBehavior": "promptRequired"}}
        blocks = [{"type": "text", "text": prompts.escape_file_mentions(text, self.spec.cwd)}]
        try:
            result = await self._call("_session/steering", prompt=blocks, _meta=never_a_new_turn)
        except Refused:
            return False
        return result.get("outcome") == "injected"

    async def permit(self, request: Json) -> Json | None:
        if not self.listener:
            return None
        choices = [
            Choice(option["optionId"], str(option["name"]), kind if kind in _CHOICE_KINDS else "other")
            for option in request["options"]
            for kind in [option.get("kind")]
        ]
        if not choices:
            return None
        choices.sort(key=lambda choice: _CHOICE_KINDS.index(choice.kind))
        if self.process.agent.describes_late:
            await self.updates.described(request["toolCall"]["toolCallId"])
        call, question = self._build_approval(request["toolCall"], choices)
        answer = await self.ask(question)
        if self.cancelled:
            return None
        answer_kind = next((choice.kind for choice in choices if choice.id == answer), None)
        if answer_kind in ("allow_once", "allow_always") and self.process.agent.is_generic:
            self.client_tools.record_approval(call, is_always=answer_kind == "allow_always")
        if answer_kind is None:
            answer = next((choice.id for choice in choices if choice.kind == "reject_once"), None)
        return None if answer is None else {"outcome": {"outcome": "selected", "optionId": answer}}

    def _build_approval(self, call: Json, choices: Sequence[Choice]) -> tuple[ToolCall, Question]:
        """Return a copy of the call as the question shows it, which later updates do not change."""
        facts = (call.get("rawInput") or {}) if self.process.agent.asks_to_leave_folder else {}
        folders = [facts["parentDir"]] if "parentDir" in facts else facts.get("directories")
        if call.get("kind") != "other" or not folders:
            tool_call = self.updates.tool(call)
            return structs.replace(tool_call), tool_call.approval(choices)
        # The rest describes the folders, and would garble the call's own question, which may follow.
        own = {name: facts[name] for name in ("command", "filepath") if name in facts}
        tool_call = self.updates.tool({"toolCallId": call["toolCallId"], "rawInput": own})
        return structs.replace(tool_call), tool_call.entry(folders, choices)

    async def elicit(self, request: Json) -> Json | None:
        from tieline.agents.acp.forms import elicit

        return await elicit(request, self.ask)

    def _model_option(self) -> Json | None:
        return next((option for option in self.options if option.get("category") == "model"), None)

    async def models(self) -> Models:
        if option := self._model_option():
            entries = modes.list_option_values(option)
            return Models(
                option["currentValue"], [Choice(entry["value"], entry["name"]) for entry in entries]
            )
        entries = self._listed_models.get("availableModels") or []
        choices = [Choice(entry["modelId"], entry["name"]) for entry in entries]
        return Models(self._listed_models.get("currentModelId"), choices)

    async def set_model(self, model: str) -> None:
        if option := self._model_option():
            result = await self._call("session/set_config_option", configId=option["id"], value=model)
            option["currentValue"] = model
            self.options = result.get("configOptions") or self.options
        elif self._listed_models:  # The way from before config options, which some agents keep.
            await self._call("session/set_model", modelId=model)
            self._listed_models["currentModelId"] = model
        else:
            await super().set_model(model)

    async def _own_commands(self) -> set[str]:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.updates.commands_known.wait(), _COMMANDS_SECONDS)
        return {*self.commands, *self.process.agent.unlisted_commands}

    async def compact(self, focus: str, listener: Listener) -> Ending:
        known = await self._own_commands()
        for command in ("compact", "compress"):
            if command in known:
                return await self.prompt(Prompt(f"/{command} {focus}".strip()), listener)
        return await super().compact(focus, listener)

    async def past_sessions(self) -> Sequence[PastSession]:
        if not self.process.offers("list"):
            return ()
        return (await self.process.past_sessions(self.spec))[0]

    async def close(self) -> None:
        await self.cancel()
        await self.settled()
        self.client_tools.kill_terminals()
        if self.process.sessions.get(self._wire_id) is not self:
            return
        del self.process.sessions[self._wire_id]
        if self.process.offers("close"):
            with contextlib.suppress(Problem):  # It is only a hint, and the process may be ending.
                await self._call("session/close")
