"""What the gateway asks of the renderer."""

from msgspec.structs import replace

from tieline.render import marks, pings
from tieline.render.blocks import Block
from tieline.render.formats import Format, writer_for
from tieline.render.profile import Part, Profile, length
from tieline.render.quoting import escape

MIN_LIMIT = 16
CAPTION_LIMIT = 1000


def render(markdown: str, profile: Profile) -> list[Part]:
    """All the parts of an answer. There are none only if it is blank."""
    markdown = marks.clean(markdown)
    if not markdown or markdown.isspace():
        return []
    writer = writer_for(profile)
    return _pack(writer.read(markdown), writer)


def as_plain(part: Part, profile: Profile) -> list[Part]:
    """The part without markup, for when the platform has refused that."""
    # Code is no longer marked as such, so even the default pattern applies everywhere.
    pattern = pings.DEFAULT if profile.pings is None else profile.pings
    writer = writer_for(replace(profile, format="plain", pings=pattern))
    if part.blocks or part.plain:
        return _pack(writer.adapt(part.blocks or [Block("text", part.text)]), writer)
    return _pack(writer.read(part.text), writer)


def smaller(part: Part, profile: Profile) -> list[Part]:
    """Two or more parts, for when the platform has found this one too long. None if it is tiny."""
    if part.plain:
        profile = replace(profile, format="plain")
    limit = min(profile.limit, length(part.text, profile.unit))
    while limit > MIN_LIMIT:
        limit = max(MIN_LIMIT, limit * 3 // 5)
        writer = writer_for(replace(profile, limit=limit))
        blocks = part.blocks or ([Block("text", part.text)] if part.plain else writer.read(part.text))
        if len(parts := _pack(blocks, writer)) > 1:
            return parts
    return []


def prefixed(part: Part, note: str, profile: Profile) -> list[Part]:
    """The part under a short line of plain text. If it has to be split for that, each piece gets the line."""
    writer = writer_for(replace(profile, format="plain") if part.plain else profile)
    first, *rest = part.blocks or [Block("text", part.text)]
    heading = writer.read(escape(marks.clean(note)))
    blocks = [*heading, replace(first, gap="\n\n"), *rest]
    draft = writer.whole(blocks)
    if writer.load(draft) <= 1:
        return [writer.part(draft, blocks)]
    pieces = smaller(part, profile) if writer.load(writer.whole(heading)) < 0.6 else []
    if not pieces:
        return [*_pack(heading, writer), part]
    return [noted for piece in pieces for noted in prefixed(piece, note, profile)]


def live(markdown: str, profile: Profile) -> Part:
    """One part for a text that is still growing: all of it if that fits, else its end."""
    from tieline.render.tail import tail

    markdown = markdown.rstrip()
    # Link targets and markup may not count, so somewhat more source than the limit can fit.
    parts = render(markdown or "…", profile) if len(markdown) <= 3 * profile.limit else []
    keep = min(len(markdown), profile.limit) * 19 // 20
    while len(parts) != 1 and keep >= MIN_LIMIT // 2:
        parts = render(tail(markdown, keep), profile)
        keep = keep * 3 // 4
    return parts[-1] if parts else render("…", profile)[0]


def caption(text: str, profile: Profile) -> str:
    """Plain text for a file's caption, cut to fit."""
    limit = min(CAPTION_LIMIT, profile.limit)
    # A platform may show it as it is, or parse it.
    text = pings.in_text(marks.clean(text).strip()[: limit + 1], profile.pings)
    text = pings.in_markdown(text, profile.pings)
    if length(text, profile.unit) <= limit:
        return text
    writer = writer_for(Profile("plain", limit - length("…", profile.unit), profile.unit))
    return _pack([Block("text", text.replace("\n", " "))], writer)[0].text + "…"


def _pack(blocks: list[Block], writer: Format) -> list[Part]:
    if sum([len(block.text) for block in blocks]) <= writer.limit:
        draft = writer.whole(blocks)
        if writer.load(draft) <= 1:
            return writer.parts(draft, blocks)
    from tieline.render.split import split

    return split(blocks, writer)
