"""The chat for people: answers scroll by above a prompt that is always ready."""

import asyncio
import contextlib
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.application import get_app
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.formatted_text import ANSI, AnyFormattedText, StyleAndTextTuples, to_formatted_text
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style

from tieline.errors import Problem
from tieline.home import Home
from tieline.terminal.editor import Commands, private_history
from tieline.terminal.first_run import NO_AGENT
from tieline.terminal.link import Link
from tieline.terminal.live import FRAME_SECONDS, Live
from tieline.terminal.markdown import styled
from tieline.terminal.text import WIDEST, printable
from tieline_protocol.ops import TurnState

_STYLE = Style.from_dict(
    {
        "accent": "ansicyan bold",
        "notice": "ansiyellow",
        "quiet": "dim",
        "completion-menu": "bg:default fg:default",
        "completion-menu.completion": "bg:default fg:ansicyan",
        "completion-menu.completion.current": "reverse",
        "completion-menu.meta.completion": "bg:default fg:default dim",
        "completion-menu.meta.completion.current": "nodim",
        "scrollbar.background": "bg:default",
    }
)


async def run(link: Link, home: Home, *, hosting: bool) -> None:
    """Chat until the owner leaves."""
    screen = _Screen(link, home)
    screen.welcome()
    async with link.showing(screen):
        try:
            await screen.edit()
        finally:
            if hosting or link.turns.asking:
                await link.stop_turns()
        if not hosting and not link.turns.finished:
            screen.print([("class:quiet", "The agent works on. Its answer will be here when you return.")])


class _Screen:
    def __init__(self, link: Link, home: Home) -> None:
        self._link = link
        self._live = Live()
        self._spinner: asyncio.TimerHandle | None = None
        self._stopping = False
        output = create_output()
        if isinstance(output, Vt100_Output):
            output.enable_cpr = False  # Nothing here needs the cursor's row, and a late report is junk.
        commands = Commands(link.welcome.commands | {"exit": "Leave this chat"})
        self._session: PromptSession[None] = PromptSession(
            self._prompt,
            multiline=True,
            prompt_continuation="  ",
            placeholder=self._placeholder,
            history=private_history(home.root / "history"),
            completer=commands,
            complete_while_typing=Condition(lambda: bool(commands.matching(get_app().current_buffer.text))),
            key_bindings=self._keys(),
            style=_STYLE,
            enable_suspend=True,
            erase_when_done=True,
            output=output,
        )
        self._app = self._session.app
        self._app.terminal_size_polling_interval = None  # SIGWINCH says when.

    def welcome(self) -> None:
        welcome = self._link.welcome
        folder = Path(welcome.cwd)
        if folder.is_relative_to(Path.home()):
            folder = "~" / folder.relative_to(Path.home())
        self.print(
            [
                ("class:accent", "tieline"),
                ("", printable(f"  {welcome.agent} in {folder}\n")),
                ("class:quiet", "/help for commands · Ctrl-D to leave"),
            ]
        )
        if welcome.no_agent:
            self.print(ANSI(styled(NO_AGENT, self._width)))

    async def edit(self) -> None:
        """Run the prompt until Ctrl-D, or until the gateway goes."""
        with contextlib.suppress(EOFError, OSError):  # Ctrl-D, or the window has closed.
            await self._session.prompt_async(pre_run=self._watch_link, set_exception_handler=False)

    def print(self, text: AnyFormattedText) -> None:
        """Put a paragraph above the prompt. The terminal stays raw, so that no key is echoed or lost."""
        paragraph: StyleAndTextTuples = [*to_formatted_text(text), ("", "\n\n")]
        if self._app.is_running:
            self._app.renderer.erase()
            self._app.print_text(paragraph, style=_STYLE)
            self._app.invalidate()
        else:
            with contextlib.suppress(OSError):  # Turns must stop even after the window has closed.
                self._app.print_text(paragraph, style=_STYLE)

    async def show(self, text: str, *, plain: bool, ours: bool) -> None:
        text = printable(text) if plain else await asyncio.to_thread(styled, text, self._width)
        self.print([("[ZeroWidthEscape]", text.replace("\n", "\r\n"))])

    def status(self, text: str | None) -> None:
        self._live.text = text
        self._app.invalidate()

    def summary(self, text: str) -> None:
        self.print([("class:quiet", printable(text))])

    def turn(self, state: TurnState) -> None:
        if state in ("stopped", "failed") or not self._link.turns.open:
            self._stopping = False
        self._spin()

    @property
    def _width(self) -> int:
        return min(WIDEST, self._app.output.get_size().columns)

    @property
    def _working(self) -> bool:
        return bool(self._link.turns.open) and not self._link.turns.asking

    def _spin(self) -> None:
        if self._spinner:
            self._spinner.cancel()
        self._app.invalidate()
        if self._working and self._app.is_running:
            self._spinner = asyncio.get_running_loop().call_later(FRAME_SECONDS, self._spin)

    def _prompt(self) -> StyleAndTextTuples:
        if self._link.turns.asking:
            return [("class:notice bold", "? ")]
        above: StyleAndTextTuples = []
        if self._working:
            above = self._live.draw(self._width, self._app.output.get_size().rows, stopping=self._stopping)
        return [*above, ("class:accent", "› ")]

    def _placeholder(self) -> StyleAndTextTuples:
        return [("class:quiet", "Your answer · Ctrl-C stops" if self._link.turns.asking else "")]

    def _watch_link(self) -> None:
        async def watch() -> None:
            cause: Exception = EOFError()
            try:
                await self._link.until_leaving()
            except Problem as problem:
                cause = problem
            self._session.default_buffer.append_to_history()  # A draft is one Up away next time.
            if not self._app.is_done:
                self._app.exit(exception=cause)

        self._app.create_background_task(watch())

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()
        keys.add("enter", filter=~is_searching)(self._submit)
        keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
        keys.add("c-c", filter=~is_searching)(self._interrupt)
        keys.add("<sigint>")(self._interrupt)
        return keys

    def _submit(self, event: KeyPressEvent) -> None:
        text = event.current_buffer.text.rstrip().lstrip("\n")
        if not text:
            return
        if text in ("/exit", "/quit"):
            event.app.exit()
            return
        mark, is_choice = self._prompt()[-1], text.isdigit()
        if not self._link.turns.open:
            self._live.restart()
        try:
            self._link.say(text)
        except Problem as problem:
            self.print([("class:notice", str(problem))])
            return
        event.current_buffer.reset(append_to_history=not is_choice)
        self.print([mark, ("bold", printable(text).replace("\n", "\n  "))])
        self._spin()

    def _interrupt(self, event: KeyPressEvent) -> None:
        if self._link.turns.open:
            self._stopping = True
            self._link.say("/stop")
            self._spin()
        elif event.current_buffer.text:
            event.current_buffer.reset()
        else:
            self.print([("class:quiet", "Ctrl-D to leave")])
