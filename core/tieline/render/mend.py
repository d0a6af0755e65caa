"""Protects what CommonMark would swallow although its writer meant it as text.

Each repair starts with a quick search, so an ordinary answer is still parsed only once.
"""

import re
from functools import lru_cache

from tieline.render import marks, source

_DUNDERS = "init|main|name|file|all|str|repr|call|dict|class|future|pycache|tests|proto|dirname"
_NOT_MARKUP = (
    # 2*3*4, 2**8, src/*.py, src/**/*.py
    ("*", re.compile(r"\*(?<=[A-Za-z0-9]\*)(?:(?=[A-Za-z0-9])|(?<=\d\*)\*(?=\d))|\*(?<=/\*)\*?(?=/|\.\w)")),
    # __init__, __eq__(other)
    ("_", re.compile(rf"__(?:(?:{_DUNDERS})__|(?<!\w__)[a-z]+__(?=\(|\.\w))")),
    # ~/src and ~5 s
    ("~", re.compile(r"~(?<![~\\]~)(?!~)")),
)
_DELIMITER_ROW = re.compile(r"\n[ \t>]*+(?=[-: \t]*+\|)([|: \t]*+-[-|: \t]*+)$", re.MULTILINE)
_CODE_SPAN = re.compile(r"`[^`]+`")


def mend(markdown: str) -> str:
    return show_definitions(keep_cells(keep_signs(markdown)))


def keep_signs(markdown: str) -> str:
    """For `parse`, which alone can read the stand-ins in the result."""
    for sign, pattern in _NOT_MARKUP:
        if sign in markdown:
            markdown = pattern.sub(lambda found: marks.disguise(found[0]), markdown)
    return markdown


def show_definitions(markdown: str) -> str:
    """`[TODO]: later` defines a link, and would vanish even though nothing uses it."""
    if not (definitions := source.definitions(markdown)):
        return markdown
    used = set()
    for event, _ in source.events(markdown):
        name, details = source.opened(event)
        if name in ("Link", "Image"):
            used.add(details["id"].casefold())
    starts = [found["span"]["start"] for label, found in definitions.items() if label.casefold() not in used]
    # Those that follow in the same run would turn into text with it, and their links break.
    data = markdown.encode()
    ends = {found["span"]["start"]: found["span"]["end"] for found in definitions.values()}
    edits = []
    for start in starts:
        edits.append((start, start, "\\"))
        if used:
            edits.append((ends[start], ends[start], "\n" + source.margin(data, start)))
    return source.apply(markdown, edits)


def keep_cells(markdown: str) -> str:
    """A row with more cells than its header loses the last ones, mostly to a `|` within code."""
    if "|" not in markdown or not _has_surplus_cells(markdown):
        return markdown
    data = markdown.encode()
    edits = []
    for start, end, lines in source.tables(markdown):
        columns = len(source.cells(lines[0]))
        rows = [_narrowed(line, columns) for line in lines]
        edits.append((start, end, f"\n{source.margin(data, start)}".join(rows)))
    return source.apply(markdown, edits)


def _has_surplus_cells(markdown: str) -> bool:
    """It may take other lines for a table, but misses no table."""
    rows = markdown.replace("\\|", "x") if "\\" in markdown else markdown
    end = width = 0  # Of the last table.
    for found in _DELIMITER_ROW.finditer(rows):
        columns = found[1].strip("| \t").count("|") + 1
        if found.start() >= end and (fitting := _rows_within(columns).match(rows, found.end())):
            end, width = fitting.end(), columns
        if columns != width or rows[end + 1 : end + 2].strip("\n"):
            return True
    return False


@lru_cache(maxsize=64)
def _rows_within(columns: int) -> re.Pattern[str]:
    """The lines up to a blank one, or up to one with more cells."""
    row = rf"[ \t>]*+\|?+(?:[^|\n]*+\|){{0,{columns - 1}}}+[^|\n]*+\|?+[ \t]*+$"
    return re.compile(rf"(?:\n(?=.){row})*+", re.MULTILINE)


def _narrowed(row: str, columns: int) -> str:
    if len(source.cells(row)) <= columns:
        return row
    cells = source.cells(_CODE_SPAN.sub(lambda span: source.CELL_BORDER.sub(r"\\|", span[0]), row))
    return "|".join(["", *cells[: columns - 1], "\\|".join(cells[columns - 1 :]), ""])
