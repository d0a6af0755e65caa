"""Markdown as coloured terminal lines, with nothing dropped or cut short."""

from io import StringIO
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich import box
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, HorizontalRule, Markdown, MarkdownElement, TableElement
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text
from rich.theme import Theme

from tieline.terminal.text import printable

# Only the terminal's own palette, and no backgrounds, so that light and dark themes both work.
_THEME = Theme(
    {
        "markdown.code": "cyan",
        "markdown.code_block": "none",
        "markdown.block_quote": "italic",
        "markdown.h1": "bold underline",
        "markdown.h2": "bold underline",
        **{f"markdown.h{level}": "bold" for level in range(3, 7)},
        "markdown.item.bullet": "cyan",
        "markdown.item.number": "bold cyan",
        "markdown.link": "none",
    }
)
_LONGEST = 100_000  # Past this, layout would take seconds.
_DEEPEST = 16  # The parser drops what lies below level 20.
_NARROWEST_COLUMN = 10

# Tags, images and link definitions stay as typed, since rich would show nothing of them.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
_PARSER.disable(["image", "reference"])


def styled(markdown: str, width: int) -> str:
    """Lay out `markdown` for `width` columns. The only escapes in the result are our own styles."""
    markdown = printable(markdown)
    if len(markdown) > _LONGEST:
        return markdown
    tokens = _PARSER.parse(markdown)
    depth = max((token.level for token in tokens), default=0)
    if depth > _DEEPEST or width - 4 * depth < 2:
        return markdown
    for token in tokens:
        if token.children:
            token.children = _tidied(token.children)
    document = _Document("", code_theme="ansi_dark", hyperlinks=False)
    document.parsed = tokens
    console = Console(
        file=StringIO(), width=width, force_terminal=True, color_system="standard", theme=_THEME
    )
    with console.capture() as capture:
        console.print(document, crop=False)
    lines = Text.from_ansi(capture.get()).split("\n")
    with console.capture() as capture:
        for line in lines:
            line.rstrip()  # Padding would be copied along, and would wrap when the window shrinks.
            console.print(line, soft_wrap=True)
    return capture.get().strip("\n")


def _tidied(inlines: list[Token]) -> list[Token]:
    """Keeps line breaks, as chat apps do, and shows a bare link's address once."""
    for token in inlines:
        token.content = printable(token.content)  # Entities have been decoded by now.
        if token.type == "softbreak":
            token.type = "hardbreak"
    return [token for token in inlines if token.markup != "autolink"]


class _Heading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Rule(HorizontalRule):
    new_line = True

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text("─" * options.max_width, "dim")


class _Code(CodeBlock):
    """Long lines are left for the terminal to wrap, so that they can be copied whole."""

    nested = False

    @classmethod
    def create(cls, markdown: Markdown, token: Token) -> CodeBlock:
        block = cls(token.info.partition(" ")[0] or "text", markdown.code_theme)
        block.nested = token.level > 0
        return block

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = Syntax("", self.lexer_name, theme=self.theme).highlight(self.text.plain)
        code.rstrip()
        code.justify = "default"
        code.no_wrap = not self.nested
        code.overflow = "fold" if self.nested else "ignore"
        yield code


class _Table(TableElement):
    """Cells fold. Where the columns cannot fit, each row becomes a list of its fields."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        names = [cell.content for cell in self.header.row.cells] if self.header and self.header.row else []
        rows = [[cell.content for cell in row.cells] for row in self.body.rows] if self.body else []
        needed = sum(
            min(_NARROWEST_COLUMN, max(cell.cell_len for cell in column)) + 3
            for column in zip(names, *rows, strict=True)
        )
        if needed > options.max_width:
            for number, row in enumerate(rows or [[Text() for _ in names]]):
                if number:
                    yield Text()
                for name, cell in zip(names, row, strict=True):
                    yield Text.assemble((f"{name.plain}: ", "bold"), cell)
            return
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, border_style="dim")
        for name in names:
            table.add_column(name, overflow="fold")
        for row in rows:
            table.add_row(*row)
        yield table


class _Document(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {
        "heading_open": _Heading,
        "hr": _Rule,
        "fence": _Code,
        "code_block": _Code,
        "table_open": _Table,
    }
