"""Inline styles, as control characters within a block's text.

`clean` takes all such characters out of the input, so an answer cannot forge a mark. A format turns marks
into its own markup with a few `str.replace` calls per message, not with a Python step per style.
"""

import re

BOLD, END_BOLD = "\x01", "\x02"
ITALIC, END_ITALIC = "\x03", "\x04"
STRIKE, END_STRIKE = "\x05", "\x06"
CODE, END_CODE = "\x07", "\x08"
QUOTED, END_QUOTED = "\x0e", "\x0f"
PRE, END_PRE = "\x18", "\x19"
CELL = "\x10"  # Between a table row's cells.

# These carry a value, which runs up to SHOW: a link's target, a code block's language, and the
# delimiters of a span in Markdown that is passed on as typed.
LINK, END_LINK = "\x11", "\x12"
PROGRAM, END_PROGRAM = "\x13", "\x14"
TYPED, END_TYPED = "\x15", "\x16"
SHOW = "\x17"

# Stand-ins for signs that the parser must not take for markup. They serve within code and links too,
# and their dots keep them punctuation to a star beside them.
_DISGUISES = {"*": "·\x81·", "_": "·\x82·", "~": "·\x83·"}

OPENERS = BOLD + ITALIC + STRIKE + CODE + LINK + TYPED
TAG = re.compile(f"([{BOLD}-{END_CODE}{END_LINK}]|[{LINK}{TYPED}{END_TYPED}][^{SHOW}]*{SHOW})")
LINKS = re.compile(f"{LINK}([^{SHOW}]*){SHOW}([^{END_LINK}]*){END_LINK}")
MARK_BYTES = bytes([*range(0x01, 0x09), *range(0x0E, 0x1A)])
STYLE_BYTES = MARK_BYTES.replace(CELL.encode(), b"")
TARGETS = re.compile(f"{LINK}([^{SHOW}]*)".encode())

_CELL_AS_SPACE = bytes.maketrans(CELL.encode(), b" ")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_SUSPECT_BYTES = bytes([*range(0x09), *range(0x0B, 0x20), 0x7F, 0xC2, 0xED])
_TERMINAL_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


def clean(text: str) -> str:
    """Drops terminal colours, and makes other control characters and half emoji visible."""
    data = text.encode(errors="surrogatepass")
    if len(data.translate(None, _SUSPECT_BYTES)) == len(data):  # Far quicker than the pattern.
        return text
    text = _TERMINAL_CODE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNPRINTABLE.sub(lambda found: chr(0x2400 + ord(found[0])) if found[0] < " " else "\ufffd", text)


def disguise(text: str) -> str:
    return "".join([_DISGUISES.get(character, character) for character in text])


def reveal(text: str) -> str:
    if "·" in text:
        for sign, stand_in in _DISGUISES.items():
            text = text.replace(stand_in, sign)
    return text


def strip(text: str) -> str:
    """Drops the marks, and leaves their values in place."""
    return text.encode().translate(None, MARK_BYTES).decode()


def visible(text: str) -> str:
    """What a reader sees: no marks, no link targets, and a space between cells."""
    return TARGETS.sub(b"", text.encode()).translate(_CELL_AS_SPACE, STYLE_BYTES).decode()


def spell_links(text: str, links: re.Pattern[str] = LINKS) -> str:
    """Writes links as their label and target."""
    return links.sub(lambda link: spelled(link[2], link[1]), text) if LINK in text else text


def spelled(label: str, target: str) -> str:
    return label if strip(label) in (target, target.removeprefix("mailto:")) else f"{label} ({target})"


def links_except(targets: str) -> re.Pattern[str]:
    """Like LINKS, but passes over those whose target starts with this pattern."""
    return re.compile(f"{LINK}(?!{targets}){LINKS.pattern[1:]}", re.IGNORECASE)


def bold(text: str) -> str:
    return BOLD + text.replace(BOLD, "").replace(END_BOLD, "") + END_BOLD if text else ""
