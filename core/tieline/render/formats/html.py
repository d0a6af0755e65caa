"""HTML for mail: no scripts, nothing fetched, and inline styles, since clients drop style sheets."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from tieline.render import marks, tags
from tieline.render.blocks import BULLET, QUOTE, TASKS, Block, Container
from tieline.render.formats import Format, writer_for
from tieline.render.profile import Part, Profile, length

# These greys suit light and dark themes alike.
_LOOKS = {
    "blockquote": "margin:1em 0;padding-left:1em;border-left:3px solid #aaa",
    "pre": "padding:.7em;background:rgba(128,128,128,.13);white-space:pre-wrap",
    "table": "border-collapse:collapse;margin:1em 0",
    "cell": "border:1px solid #aaa;padding:.3em .7em",
}
_ROOM_FOR_LOOKS = 2000  # A shorter message is better spent on text.
_ENDS = {QUOTE: "</blockquote>", BULLET: "</li></ul>"}
_ALIGN = {"R": ' align="right"', "C": ' align="center"'}


class Writer(Format):
    spelled_links = marks.links_except(f"{tags.WEB}|{tags.MAIL}")

    def __init__(self, profile: Profile) -> None:
        super().__init__(profile)
        roomy = profile.limit >= _ROOM_FOR_LOOKS
        self._style = {name: f' style="{look}"' if roomy else "" for name, look in _LOOKS.items()}

    def write(self, blocks: Iterable[Block]) -> Iterator[str]:
        path: tuple[Container, ...] = ()
        for block in blocks:
            yield self._move(path, block) + self._leaf(block) if path or block.path else self._leaf(block)
            path = block.path

    def close(self, last: Block) -> str:
        return "".join(map(_end, reversed(last.path)))

    def load(self, draft: str) -> float:
        return length(tags.to_html(draft), self.profile.unit) / self.limit

    def part(self, draft: str, blocks: list[Block]) -> Part:
        plain = writer_for(Profile("plain", pings=self.profile.pings))
        alt = marks.strip(plain.whole(plain.adapt(blocks)))
        return Part(tags.to_html(draft), extra={"alt": alt}, blocks=blocks)

    def _move(self, old: tuple[Container, ...], block: Block) -> str:
        """Closes the containers that the block has left, and opens those that it is in."""
        new = block.path
        shared = min(len(old), block.begun)
        markup, entered = "", shared
        for container in reversed(old[shared + 1 :]):
            markup += _end(container)
        if shared < len(old):
            if shared < len(new) and old[shared].series == new[shared].series:  # The same list goes on.
                markup, entered = f"{markup}</li>{self._item(block, shared)}", shared + 1
            else:
                markup += _end(old[shared])
        for depth in range(entered, len(new)):
            markup += self._start(block, depth)
        return markup

    def _item(self, block: Block, depth: int) -> str:
        is_task = block.path[depth].marker == BULLET and block.text.startswith(TASKS)
        return '<li style="list-style:none">' if is_task or depth < block.begun else "<li>"

    def _start(self, block: Block, depth: int) -> str:
        container = block.path[depth]
        if container.marker == QUOTE:
            return f"<blockquote{self._style['blockquote']}>"
        item = self._item(block, depth)
        if container.marker == BULLET:
            return "<ul>" + item
        return ("<ol>" if container.marker == "1." else f'<ol start="{container.marker[:-1]}">') + item

    def _leaf(self, block: Block) -> str:
        if block.kind == "rule":
            return "<hr>"
        if block.kind == "table":
            return self._table(block)
        text = tags.escape(block.text)
        if block.kind == "code":
            language = f' class="language-{block.info}"' if block.info else ""
            return f"<pre{self._style['pre']}><code{language}>{text}</code></pre>"
        text = text.replace("\n", "<br>\n")
        if block.kind == "heading":
            return f"<h{len(block.info)}>{text}</h{len(block.info)}>"
        opens_item = block.begun < len(block.path) and block.path[-1].marker != QUOTE
        return text if opens_item else f"<p>{text}</p>"

    def _table(self, block: Block) -> str:
        rows = [row for row in tags.escape(block.text).split("\n") if row]
        template = _row("th", block.info, self._style["cell"]) + _row(
            "td", block.info, self._style["cell"]
        ) * len(rows)
        cells = marks.CELL.join([tags.escape(block.head), *rows]).split(marks.CELL)
        return f"<table{self._style['table']}>{template % tuple(cells)}</table>"


@lru_cache(maxsize=64)
def _row(tag: str, alignments: str, style: str) -> str:
    """With `%s` for each cell's text."""
    default = ' align="left"' if tag == "th" and style else ""
    cells = [f"<{tag}{_ALIGN.get(alignment, default)}{style}>%s</{tag}>" for alignment in alignments]
    return f"<tr>{''.join(cells)}</tr>"


def _end(container: Container) -> str:
    return _ENDS.get(container.marker, "</li></ol>")
