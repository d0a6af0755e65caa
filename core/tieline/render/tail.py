"""The end of a long text as Markdown that stands alone, found without parsing what comes before."""

import re

_FENCE = re.compile(r"([ \t>]*+(?:(?:[-+*]|\d+[.)]) +)?)(`{3,}+|~{3,}+)(.*)")
_TABLE_HEAD = re.compile(r".*\|.*\n[ :|]*+-[-: |]*+\n")
_BOUNDARY = re.compile(r"\s")
_MAX_REOPENED = 200


def tail(markdown: str, length: int) -> str:
    """At most `length` characters of the text, after an ellipsis and the fence or header they are under."""
    start = len(markdown) - length
    line_end = markdown.find("\n", start, start + length // 2)
    word_end = _BOUNDARY.search(markdown, start, start + length // 2)
    if line_end >= 0:
        start = line_end + 1
    elif word_end:
        start = word_end.end()
    rest = markdown[start:]
    if fence := _open_fence(markdown, start):
        margin, ticks, info = fence.groups()
        opener = (ticks + info)[:_MAX_REOPENED]
        return f"…\n{opener}\n" + re.sub(rf"(?m)^[ \t>]{{0,{len(margin)}}}", "", rest)
    block = markdown.rfind("\n\n", 0, start) + 1
    head = _TABLE_HEAD.search(markdown, block, min(start, block + _MAX_REOPENED))
    if head and line_end >= 0 and rest.startswith("|"):
        return f"…\n\n{head[0]}{rest}"
    return ("…\n\n" if line_end >= 0 else "… ") + rest.lstrip()


def _open_fence(markdown: str, end: int) -> re.Match[str] | None:
    opener = None
    for start in sorted({*_lines_with("```", markdown, end), *_lines_with("~~~", markdown, end)}):
        if not (fence := _FENCE.match(markdown, start)):
            continue
        if opener is None:
            opener = None if "`" in fence[3] else fence
        elif fence[2].startswith(opener[2]) and not fence[3].strip():
            opener = None
    return opener


def _lines_with(sign: str, markdown: str, end: int) -> list[int]:
    starts = []
    at = markdown.find(sign, 0, end)
    while at >= 0:
        starts.append(markdown.rfind("\n", 0, at) + 1)
        line_end = markdown.find("\n", at, end)
        at = markdown.find(sign, line_end, end) if line_end >= 0 else -1
    return starts
