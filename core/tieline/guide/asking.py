"""Questions in the terminal."""

import shutil
from collections.abc import Callable, Mapping

import click

from tieline import userfiles
from tieline.errors import Problem
from tieline.terminal.text import printable, wrapped


def say(text: str = "") -> None:
    """Further lines hang under the first one's words, past its mark or its indent."""
    words = text.lstrip("✓✗! ")
    margin = text.removesuffix(words)
    click.echo(margin + wrapped(printable(words), len(margin)))


def heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def explain(text: str) -> None:
    for line in filter(None, printable(text).split("\n")):
        click.secho(f"  {wrapped(line, 2)}", dim=True)


def ask(question: str, default: str | None, check: Callable[[str], str]) -> str:
    """Ask until `check` raises no Problem, and return what it makes of the answer."""
    while True:
        try:
            return check(click.prompt(question, default=default).strip())
        except Problem as problem:
            say(f"  {problem}")


def choose(
    question: str, menu: Mapping[str, str], default: str | None, other: Callable[[str], str] | None = None
) -> str:
    """One of the menu's names, by name or by number. `other` judges any other answer."""
    width, columns = max(map(len, menu), default=0), shutil.get_terminal_size().columns
    by_number = {str(number): name for number, name in enumerate(menu, 1)}
    for number, name in by_number.items():
        line = f"{number:>3}  {name:{width}}  {' '.join(menu[name].split())}".rstrip()
        say(line if len(line) < columns else f"{line[: columns - 2]}…")

    def check(answer: str) -> str:
        if (name := by_number.get(answer, answer.lower())) in menu:
            return name
        if other and not answer.isdigit():
            return other(answer)
        raise Problem(f"Type a number or a name from the list.{userfiles.did_you_mean(answer, menu)}")

    return ask(question, default, check)
