"""A session's `session/update` notifications, turned into turn events."""

import asyncio
import contextlib
import re
from typing import TYPE_CHECKING

from tieline.agents.api import Notice, Plan, Step, Text, Thinking, Tool, Usage
from tieline.agents.prompts import paragraphs
from tieline.agents.tools import Change, ToolCall
from tieline.render import code
from tieline_protocol.framing import Json

if TYPE_CHECKING:
    from tieline.agents.acp.session import AcpSession

_NOT_AN_ANSWER = re.compile(r"(Warning: )?Model metadata for \S+ not found|\[MODE_UPDATE\] ")
DESCRIPTION_SECONDS = 2.0
_ROUNDING = 1e-6
_THINKING = Thinking()


class Updates:
    def __init__(self, session: AcpSession, banner: str | None) -> None:
        self.commands_known = asyncio.Event()
        self._session, self._banner = session, banner
        self._tools: dict[str, ToolCall] = {}
        self._pending: dict[str, asyncio.Event] = {}
        """The calls that were announced, and have had no update since."""
        self._message: object = None
        self._cost_so_far = session.spec.spent if session.resumed else 0.0

    def end_turn(self) -> None:
        self._tools.clear()
        self._pending.clear()
        self._message = None

    def take(self, update: Json) -> None:
        session = self._session
        match update["sessionUpdate"]:
            case "available_commands_update":
                listed = update["availableCommands"]
                session.commands = {entry["name"]: entry.get("description") or "" for entry in listed}
                self.commands_known.set()
            case "config_option_update":
                session.options = update["configOptions"]
            case "usage_update":
                self._count(update)
            case _ if not session.listener:
                pass
            case "agent_message_chunk":
                self._say(update["content"], update.get("messageId"))
                if "_meta" in update:  # Where Qwen reports its tokens.
                    self.count_tokens(update["_meta"] or {})
            case "tool_call":
                self._pending[str(update.get("toolCallId"))] = asyncio.Event()
                self.tool(update)
            case "tool_call_update":
                if pending := self._pending.pop(str(update.get("toolCallId")), None):
                    pending.set()
                self.tool(update)
            case "plan":
                session.hear(Plan([Step(str(step["content"]), step["status"]) for step in update["entries"]]))
            case "notice" if not _NOT_AN_ANSWER.match(update["title"]):
                session.hear(Notice(paragraphs(update["title"], update.get("description") or "")))
            case _:
                session.hear(_THINKING)

    async def described(self, tool_id: str) -> None:
        """Give an announced call a moment to be followed by its arguments."""
        if pending := self._pending.get(tool_id):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(pending.wait(), DESCRIPTION_SECONDS)

    def tool(self, update: Json) -> ToolCall:
        """Merge `update` into what is known of its call, and report the call."""
        tool_id = str(update.get("toolCallId"))
        call = self._tools.get(tool_id)
        # Some providers use one id again and again, and an old command must not stand for a new one.
        if not call or (call.finished and update.get("sessionUpdate") != "tool_call_update"):
            call = self._tools[tool_id] = ToolCall(self._session.spec.cwd)
        try:
            _merge(call, update)
        finally:  # Even a garbled call may have run, which the core must know.
            finished = update.get("status") in ("completed", "failed")
            if finished:
                call.changes, call.note, call.finished = (), "", True
            self._message = None
            self._session.hear(Tool(tool_id, call.headline(), finished))
        return call

    def count_tokens(self, holder: Json) -> None:
        if isinstance(usage := holder.get("usage"), dict):
            self._session.hear(Usage(usage.get("inputTokens") or 0, usage.get("outputTokens") or 0))

    def _say(self, content: Json, message: object) -> None:
        text = content["text"] if content["type"] == "text" else _describe(content)
        if not text or text == self._banner or _NOT_AN_ANSWER.match(text):
            return
        if message and self._message not in (None, message):
            text = "\n\n" + text
        self._message = message
        self._session.hear(Text(text))

    def _count(self, update: Json) -> None:
        """ACP gives the session's cost so far, and the core wants the turn's."""
        cost = update.get("cost") or {}
        total = float(cost.get("amount", self._cost_so_far))
        restarted = total < self._cost_so_far - _ROUNDING
        added = total if restarted else max(total - self._cost_so_far, 0)
        self._cost_so_far = total
        used, size = int(update.get("used") or 0), int(update.get("size") or 0)
        currency = str(cost.get("currency") or "")
        self._session.hear(Usage(cost=added, currency=currency, context_used=used, context_size=size))


def _merge(call: ToolCall, update: Json) -> None:
    call.kind = str(update.get("kind") or call.kind)
    call.title = str(update.get("title") or call.title)
    if call.title.startswith("{"):  # Qwen's title for an MCP call is the arguments, with no tool name.
        call.title = str((update.get("_meta") or {}).get("toolName") or call.title)
    if (arguments := update.get("rawInput")) and isinstance(arguments, dict):
        call.arguments = call.arguments | arguments  # A request for permission may repeat only some.
    if locations := update.get("locations"):
        call.locations = [location["path"] for location in locations]
    content = update.get("content") or ()
    if diffs := [item for item in content if item["type"] == "diff"]:
        call.changes = [
            Change(diff["path"], diff.get("oldText") or "", diff["newText"] or "") for diff in diffs
        ]
    if notes := [item["content"].get("text") for item in content if item["type"] == "content"]:
        call.note = paragraphs(*notes)


def _describe(content: Json) -> str:
    """Stand in for content that is not text, so that it does not vanish unseen."""
    resource = content.get("resource") or content
    if isinstance(text := resource.get("text"), str):
        return text
    return code(resource["uri"]) if resource.get("uri") else f"[{content['type']}]"
