"""What a turn has said and done so far, and which of it is the answer."""

import io
import time
from collections.abc import Sequence

from tieline.agents.api import Plan, Step, Text, Tool, TurnEvent, Usage
from tieline.render import escape

_NARRATION = 280  # Text up to this long, with a tool after it, only announces that tool.
_STEP_MARKS = {"pending": "☐", "in_progress": "▶", "completed": "☑"}
_STEPS_SHOWN = 8
_TOOL_SIZE = 500
_LONGEST_TITLE = 2000


class Transcript:
    def __init__(self) -> None:
        self.began = time.monotonic()
        self.usage = Usage()
        self.tools: set[str] = set()
        self._running: dict[str, str] = {}
        self._plan: Sequence[Step] = ()
        self._before_tools: list[str] = []
        self._text = io.StringIO()
        self.size = 0
        """Roughly the characters that it holds."""

    def add(self, event: TurnEvent) -> None:
        match event:
            case Text(delta):
                self.size += self._text.write(delta)
            case Tool(id, title, finished):
                if id not in self.tools:
                    self.tools.add(id)
                    self.size += len(id) + _TOOL_SIZE
                    if text := self._current():
                        self._before_tools.append(text)
                    self._text = io.StringIO()
                if finished:
                    self._running.pop(id, None)
                else:
                    self._running[id] = title[:_LONGEST_TITLE]
            case Plan(steps):
                self._plan = steps
            case Usage():
                self.usage = total(self.usage, event)

    def is_running(self, word: str) -> bool:
        return any(word in title for title in self._running.values())

    def answer(self) -> str:
        *earlier, last = list(filter(None, [*self._before_tools, self._current()])) or [""]
        return "\n\n".join([*(text for text in earlier if len(text) > _NARRATION), last])

    def progress(self) -> str:
        """Markdown for the live status message."""
        upcoming = next(
            (i for i, step in enumerate(self._plan) if step.state != "completed"), len(self._plan)
        )
        steps = self._plan[max(0, upcoming - 2) :][:_STEPS_SHOWN]
        plan = "  \n".join(f"{_STEP_MARKS[step.state]} {escape(one_line(step.text))}" for step in steps)
        if self._running:
            narration = one_line(self._before_tools[-1], _NARRATION) if self._before_tools else ""
            tool = f"🔧 {escape(one_line(next(reversed(self._running.values()))))}"
            return "\n\n".join(filter(None, [plan, escape(narration), tool]))
        return "\n\n".join(filter(None, [plan, self._current() or "⏳ Working…"]))

    def summary(self) -> str:
        """One line for what is left of the status message; empty if there is nothing to tell."""
        if not self.tools and not self.usage.cost:
            return ""
        minutes, seconds = divmod(round(time.monotonic() - self.began), 60)
        facts = [
            self.tools and count(len(self.tools), "tool"),
            f"{minutes} min {seconds} s" if minutes else f"{seconds} s",
            self.usage.cost and money(self.usage),
        ]
        return " · ".join(str(fact) for fact in facts if fact)

    def _current(self) -> str:
        return self._text.getvalue().rstrip().lstrip("\n")


def total(so_far: Usage, more: Usage) -> Usage:
    return Usage(
        input_tokens=so_far.input_tokens + more.input_tokens,
        output_tokens=so_far.output_tokens + more.output_tokens,
        cost=so_far.cost + more.cost,
        currency=more.currency or so_far.currency,
        context_used=more.context_used or so_far.context_used,
        context_size=more.context_size or so_far.context_size,
    )


def money(usage: Usage) -> str:
    amount = f"{usage.cost:.2f}" if usage.cost >= 0.1 else f"{usage.cost:.4f}"
    return f"${amount}" if usage.currency in ("", "USD") else f"{amount} {escape(usage.currency)}"


def listed(request_text: str) -> str:
    """A request as one line of a list, in Markdown."""
    return escape(one_line(request_text, 80)) or "(a file)"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def one_line(text: str, longest: int = 120) -> str:
    line = " ".join(text[: longest * 4].split())
    return line if len(line) <= longest else line[: longest - 1] + "…"
