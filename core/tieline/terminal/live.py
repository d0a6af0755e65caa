"""The lines above the prompt that show a turn at work."""

import time

from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples, to_formatted_text

from tieline import render
from tieline.terminal.markdown import styled

FRAME_SECONDS = 0.1
_FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MOST_LINES = 8
_TAIL = render.Profile(limit=2000, pings="")  # Laying out all of a long answer would hold up typing.


class Live:
    def __init__(self) -> None:
        self.text: str | None = None
        self._started = time.monotonic()
        self._drawn: tuple[str, int] | None = None
        self._lines: list[str] = []

    def restart(self) -> None:
        self._started = time.monotonic()

    def draw(self, columns: int, rows: int, *, stopping: bool) -> StyleAndTextTuples:
        elapsed = time.monotonic() - self._started
        minutes, seconds = divmod(int(elapsed), 60)
        clock = f"{minutes}m {seconds}s" if minutes else f"{seconds}s"
        spinner = _FRAMES[int(elapsed / FRAME_SECONDS) % len(_FRAMES)]
        note = "Stopping" if stopping else f"{clock} · Ctrl-C stops"
        tail = self._laid_out(columns)[-max(1, min(_MOST_LINES, rows // 3)) :]
        status = to_formatted_text(ANSI("".join(f"{line}\n" for line in tail)))
        return [*status, ("class:accent", spinner), ("class:quiet", f" {note}\n\n")]

    def _laid_out(self, columns: int) -> list[str]:
        if not self.text:
            return []
        if self._drawn != (self.text, columns):
            self._drawn = (self.text, columns)
            self._lines = styled(render.live(self.text, _TAIL).text, columns - 1).expandtabs().split("\n")
        return self._lines
