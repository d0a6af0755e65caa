"""Text with no markup. Its layout is the base of the formats that have styles but no structure."""

from collections.abc import Iterable, Iterator

from tieline.render import marks, tables
from tieline.render.blocks import BULLET, QUOTE, TASKS, Block
from tieline.render.formats import Format
from tieline.render.profile import Part


class Writer(Format):
    shows_code = False
    table_width = 72  # Plain text is mostly read in a terminal or a mail client.
    quote_margin = "> "
    bullet = "- "

    def write(self, blocks: Iterable[Block]) -> Iterator[str]:
        quote, first = 0, True
        for block in blocks:
            kind, text = block.kind, block.text
            monospace = False
            if kind == "heading":
                text = marks.bold(text)
            elif kind == "code":
                text, monospace = self.monospace(text, block.info), True
            elif kind == "table" and (columns := tables.aligned(block, self.table_width)):
                text, monospace = self.monospace(columns, ""), True
            elif kind == "table":
                text = tables.as_records(block)
            gap = "" if first else block.gap
            outer, quote, first = quote, 0, False
            if block.path:
                text, quote = self._nest(block, text, monospace)
            yield gap + text if quote == outer else self.change_quote(outer, gap, quote) + text

    def monospace(self, text: str, language: str) -> str:
        return text

    def change_quote(self, left: int, gap: str, entered: int) -> str:
        """What stands between two blocks in different outermost quotes, given by serial or as 0."""
        return gap

    def part(self, draft: str, blocks: list[Block]) -> Part:
        return Part(marks.strip(draft), plain=True, blocks=blocks)

    def _nest(self, block: Block, text: str, monospace: bool) -> tuple[str, int]:
        """The text within its containers, and the serial of the outermost quote among them."""
        first = margin = ""
        quote, begun = 0, block.begun
        for container in block.path:
            marker = container.marker
            begun -= 1
            if marker == QUOTE:
                sign = "> " if quote else self.quote_margin
                first, margin, quote = first + sign, margin + sign, quote or container.serial
                continue
            indent = " " * (len(marker) + 1)
            margin += indent
            if begun >= 0:
                first += indent
            elif marker != BULLET:
                first += marker + " "
            elif not text.startswith(TASKS):
                first += self.bullet
        if monospace:  # No margin, so that it copies unchanged.
            return f"{first.rstrip()}\n{text}" if first.strip(" >") else text, quote
        return first + (text.replace("\n", "\n" + margin) if "\n" in text else text), quote
