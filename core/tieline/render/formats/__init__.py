"""One module per format, each with a `Writer`. To add one, subclass a format and list it in FORMATS."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import lru_cache

from msgspec.structs import replace

from tieline.errors import Problem
from tieline.render import marks, pings
from tieline.render.blocks import QUOTE, Block
from tieline.render.profile import FORMATS, Part, Profile, length


@lru_cache(maxsize=64)
def writer_for(profile: Profile) -> Format:
    if profile.format not in FORMATS:
        raise Problem(f"There is no format {profile.format!r}. Choose from {', '.join(FORMATS)}.")
    writer: Format = importlib.import_module(f"{__name__}.{profile.format}").Writer(profile)
    return writer


class Format(ABC):
    """Writes runs of blocks as a draft, weighs drafts, and finishes those that fit as parts."""

    spelled_links = marks.LINKS  # Those that the platform cannot or should not follow.
    shows_code = True

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.limit = profile.limit

    def read(self, markdown: str) -> list[Block]:
        from tieline.render import mend, parse

        blocks = parse.parse(mend.mend(markdown))
        if not any(map(self.shows, blocks)):
            blocks = [Block("text", markdown.strip())]  # Markup alone, such as `#`, shows as typed.
        return self.adapt(blocks)

    def adapt(self, blocks: list[Block]) -> list[Block]:
        """Takes out the links and pings that this channel must not get."""
        links = self.spelled_links
        blocks = [
            self._spell(block)
            if marks.LINK in (text := block.head + block.text) and links.search(text)
            else block
            for block in blocks
        ]
        return pings.in_blocks(blocks, self.profile.pings, self.shows_code)

    @abstractmethod
    def write(self, blocks: Iterable[Block]) -> Iterator[str]:
        """A string per block. Any leading run of them, with `close`, is a valid draft."""

    def close(self, last: Block) -> str:
        return ""

    def whole(self, blocks: list[Block]) -> str:
        return "".join(self.write(blocks)) + self.close(blocks[-1])

    def load(self, draft: str) -> float:
        """The share of a message that the draft fills."""
        return length(marks.strip(draft), self.profile.unit) / self.limit

    @abstractmethod
    def part(self, draft: str, blocks: list[Block]) -> Part: ...

    def parts(self, draft: str, blocks: list[Block]) -> list[Part]:
        """Like `part`, but a format may take a last look at the draft, and split it further."""
        return [self.part(draft, blocks)]

    def shows(self, block: Block) -> bool:
        if marks.strip(block.head + block.text).replace(pings.BREAK, "").strip():
            return True
        return any(container.marker != QUOTE for container in block.path[block.begun :])

    def is_heading(self, block: Block) -> bool:
        return block.kind == "heading"

    def bare(self, block: Block) -> Block:
        """The block's words, with no markup around them. A table becomes records."""
        from tieline.render.tables import as_records

        text = as_records(block) if block.kind == "table" else block.text
        markers = "".join(f"{container.marker} " for container in block.path[block.begun :])
        text = markers + marks.strip(marks.spell_links(text))
        return Block("text", pings.in_text(text, self.profile.pings) if self.shows_code else text)

    def _spell(self, block: Block) -> Block:
        links = self.spelled_links
        return replace(
            block, text=marks.spell_links(block.text, links), head=marks.spell_links(block.head, links)
        )
