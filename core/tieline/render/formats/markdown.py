"""Markdown as written. Only a block that has to be split is written anew, around its own text."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from tieline.render import marks, pings
from tieline.render.blocks import QUOTE, Block, Container
from tieline.render.formats import Format
from tieline.render.profile import Part, length
from tieline.render.quoting import fence


class Writer(Format):
    def read(self, markdown: str) -> list[Block]:
        markdown = markdown.rstrip().lstrip("\n")
        if self._fits(markdown) and self._fits(whole := _closed(self.tidy(markdown))):
            return [Block("source", whole)]
        from tieline.render import typed

        blocks = typed.read(typed.inline_references(markdown), self.tidy, self._fits)
        return blocks or [Block("text", self.tidy(markdown))]

    def tidy(self, markdown: str) -> str:
        """Changes what the platform must not get. A long text comes one top-level element at a time."""
        return pings.in_markdown(markdown, self.profile.pings)

    def adapt(self, blocks: list[Block]) -> list[Block]:
        return blocks  # Source is defused in `tidy` and `parts`.

    def write(self, blocks: Iterable[Block]) -> Iterator[str]:
        previous = None
        earlier: tuple[Container, ...] = ()  # Begun in another part: indenting under them would make code.
        for block in blocks:
            text = _leaf(block)
            gap = block.gap
            if previous is None:
                earlier, gap = block.path[: block.begun], ""
            elif previous.path and (previous.path[-1] in earlier or previous.path[-1].marker == QUOTE):
                gap = "\n\n"  # Or this block would run on in the last one's paragraph.
            if block.path:
                signs = [_signs(container, container in earlier) for container in block.path]
                margins = [margin for _, margin in signs]
                outer = "".join(margins[: block.begun])
                first = outer + "".join(marker for marker, _ in signs[block.begun :])
                text = first + text.replace("\n", "\n" + "".join(margins))
                gap = gap.replace("\n\n", f"\n{outer.rstrip()}\n")
            yield gap + text
            previous = block

    def part(self, draft: str, blocks: list[Block]) -> Part:
        return Part(marks.strip(draft))

    def parts(self, draft: str, blocks: list[Block]) -> list[Part]:
        """The platform parses each part alone, and may find a ping where the uncut block had code."""
        text = marks.strip(draft)
        if all(block.kind == "source" for block in blocks) or self._fits(
            text := pings.in_markdown(text, self.profile.pings)
        ):
            return [Part(text)]
        from tieline.render.split import split

        return split([Block("text", pings.in_text(text, self.profile.pings))], self)

    def is_heading(self, block: Block) -> bool:
        return block.kind != "code" and bool(block.info)

    def bare(self, block: Block) -> Block:
        if block.kind == "table":
            block = replace(block, kind="text", text=f"{block.head}\n{block.text}")
        return super().bare(block)

    def _fits(self, markdown: str) -> bool:
        return len(markdown) <= self.limit and length(markdown, self.profile.unit) <= self.limit


def _closed(markdown: str) -> str:
    if "```" not in markdown and "~~~" not in markdown:
        return markdown
    from tieline.render.typed import close_fence

    return close_fence(markdown)


def _leaf(block: Block) -> str:
    if block.kind == "code":
        return fence(block.text, block.info)
    if block.kind == "table":
        return f"{block.head}\n{block.text}".rstrip()
    return f"{block.info} {block.text}" if block.kind == "heading" else block.text


def _signs(container: Container, earlier: bool) -> tuple[str, str]:
    """What stands before the container's first line, and before the others."""
    if container.marker == QUOTE:
        return "> ", "> "
    return container.marker + " ", "" if earlier else " " * (len(container.marker) + 1)
