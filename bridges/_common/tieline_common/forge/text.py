"""Which part of a tracker's comment its author typed."""

import re
from typing import NamedTuple

_FENCE = re.compile(r" {0,3}(`{3,}(?![^`]*`)|~{3,})")
_QUOTE = re.compile(r" {0,3}> ?")
# GitHub keeps all of a reply by mail, its own address masked. Not every client marks the history there.
_MAILED = re.compile(r"(?=.*\*\*\*@\*\*\*\.\*\*\*)(?:\*?\w[\w ]{0,20}[:：].*>|.*[:：]|-{8} .*)\s*")
_CODE_SPAN = r"(?<!`)(?:``(?:[^`]|`(?!`))+``|`[^`]+`)"


class Parts(NamedTuple):
    typed: str
    quoted: str
    mentioned: bool


class Mention:
    """The ways in which people address the bot: `@name`, and any further `spellings`, as patterns."""

    def __init__(self, name: str, *spellings: str) -> None:
        self._bare = f"@{name}"
        forms = "|".join([*spellings, rf"(?<![\w@/`\\.-])@{re.escape(name)}(?![\w-]|[/.]\w)"])
        self._pattern = re.compile(rf"(?P<code>{_CODE_SPAN})|(?:{forms})[:,]?[ \t]*", re.IGNORECASE)

    def split(self, body: str) -> Parts:
        """Take quoted lines and mentions out. In code neither counts, and in a quote no mention does."""
        typed, quoted, mentioned, fence = [], [], False, ""
        lines = iter(re.split(r"\r\n?|\n", body))
        for line in lines:
            marks = found[1] if (found := _FENCE.match(line)) else ""
            if fence:
                fence = "" if marks.startswith(fence) and marks == line.strip() else fence
            elif marks:
                fence = marks
            elif quote := _QUOTE.match(line):
                quoted.append(line[quote.end() :])
                continue
            elif _MAILED.fullmatch(line):
                quoted += [line, *lines]
                break
            else:
                rest = self._pattern.sub(lambda found: found["code"] or "", line)
                line, mentioned = rest, mentioned or rest != line
            typed.append(line)
        text = "\n".join(typed).strip()
        if mentioned and not text:  # A bare mention is a request too.
            text = self._bare
        return Parts(text, "\n".join(quoted).strip(), mentioned)
