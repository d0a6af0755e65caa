"""The Bot API's HTML: styles, links, code and quotes. Its limit counts the text that shows."""

import re

from tieline.render import marks, tables, tags
from tieline.render.blocks import QUOTE, Block
from tieline.render.formats import plain
from tieline.render.profile import Part, length

# Limits that Telegram has but does not document.
MAX_RAW_BYTES = 32768
MAX_ENTITIES = 100  # Further ones are silently ignored.
MAX_TARGET_BYTES = 8000  # ENTITIES_TOO_LONG comes at about 9,500.

_TAG_BYTES = len('<pre><code class="language-"></code></pre>')  # The longest.
_LANGUAGE = re.compile(f"{marks.PROGRAM}([^{marks.SHOW}]*)".encode())
_CODE_LINK = re.compile(f"{marks.LINK}[^{marks.END_LINK}{marks.CODE}]*+{marks.CODE}[^{marks.END_LINK}]*")


class Writer(plain.Writer):
    spelled_links = marks.links_except(tags.WEB)
    shows_code = True
    bullet = "• "
    table_width = tables.PHONE_WIDTH
    quote_margin = ""  # The outermost quote is a tag. Tags for quotes do not nest.

    def monospace(self, text: str, language: str) -> str:
        if language:
            return f"{marks.PROGRAM}{language}{marks.SHOW}{text}{marks.END_PROGRAM}"
        return marks.PRE + text + marks.END_PRE

    def change_quote(self, left: int, gap: str, entered: int) -> str:
        return (marks.END_QUOTED if left else "") + gap + (marks.QUOTED if entered else "")

    def close(self, last: Block) -> str:
        return marks.END_QUOTED if any(container.marker == QUOTE for container in last.path) else ""

    def load(self, draft: str) -> float:
        data = draft.encode()
        unmarked = data.translate(None, marks.MARK_BYTES)
        targets, languages = marks.TARGETS.findall(data), _LANGUAGE.findall(data)
        hidden = b"".join(targets + languages)
        unit = self.profile.unit
        shown = length(unmarked.decode(), unit) - length(hidden.decode(), unit)
        entities = (len(data) - len(unmarked) - len(targets) - len(languages)) // 2
        load = max(shown / self.limit, entities / MAX_ENTITIES, len(hidden) / MAX_TARGET_BYTES)
        room = MAX_RAW_BYTES - _TAG_BYTES * entities
        if len("&amp;") * len(unmarked) <= room:
            return load
        escaped = len(unmarked) + 4 * sum(map(unmarked.count, b"&<>"))
        return max(load, (MAX_RAW_BYTES - room + escaped) / MAX_RAW_BYTES)

    def part(self, draft: str, blocks: list[Block]) -> Part:
        return Part(tags.to_html(_CODE_LINK.sub(_without_code, draft), is_escaped=False), blocks=blocks)


def _without_code(link: re.Match[str]) -> str:
    """A link cannot hold code."""
    return link[0].replace(marks.CODE, "").replace(marks.END_CODE, "")
