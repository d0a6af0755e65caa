"""The project's Markdown pages, and the command line that they describe."""

from functools import cache
from itertools import pairwise
from pathlib import Path

import click
from markdown_it import MarkdownIt

from tieline.cli import main

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    path
    for pattern in ("*.md", "docs/**/*.md", "protocol/**/*.md", "bridges/**/*.md", "core/**/*.md")
    for path in ROOT.glob(pattern)
)


def name_of(page):
    return str(page.relative_to(ROOT))


@cache
def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def spans_of(page):
    """Every inline token."""
    return [span for token in tokens_of(page) for span in token.children or ()]


def rows_of(page, *headings):
    """The cells of each row in the tables that have these headings."""
    tables = []
    for before, token in pairwise(tokens_of(page)):
        if token.type == "thead_open":
            tables.append([])
        elif token.type == "tr_open":
            tables[-1].append([])
        elif before.type in ("th_open", "td_open"):
            tables[-1][-1].append(token.content)
    return [row for head, *rows in tables if tuple(head) == headings for row in rows]


def subcommands_of(command):
    if not isinstance(command, click.Group):
        return {}
    context = click.Context(command)
    return {name: command.get_command(context, name) for name in command.list_commands(context)}


def options_of(command):
    return [param for param in command.params if isinstance(param, click.Option)]


def all_commands(group=main, prefix=""):
    """Each command that does something, by its whole name."""
    for name, command in subcommands_of(group).items():
        if subcommands_of(command):
            yield from all_commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command
