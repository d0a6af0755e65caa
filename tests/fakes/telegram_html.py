"""Telegram's HTML, parsed as strictly as the Bot API parses it."""

import html
import re

_TAGS = {"a", "b", "strong", "i", "em", "u", "ins", "s", "strike", "del", "code", "pre", "blockquote"}
_TAGS |= {"span", "tg-spoiler", "tg-emoji", "tg-time"}
_TAG = re.compile(r"""<(/?)([\w-]*)((?:\s+[\w-]+(?:\s*=\s*(?:"[^"]*"|'[^']*'|[\w.-]+))?)*)\s*>|<""")
_CHARACTER = re.compile(r"&(?:lt|gt|amp|quot|#\d+|#x[0-9a-fA-F]+);")  # Other names stay as written.


def visible_text(source):
    """The text that people see. Raises `ValueError`, in Telegram's words, for bad markup."""
    open_tags = []

    def drop(tag):
        closing, name, attributes = tag[1], (tag[2] or "").lower(), tag[3]
        if closing and not open_tags:
            raise ValueError("Unexpected end tag")
        if closing and name != (expected := open_tags.pop()) and name:
            raise ValueError(f'Unmatched end tag, expected "</{expected}>", found "</{name}>"')
        if not closing:
            if name not in _TAGS:
                raise ValueError(f'Unsupported start tag "{name}"')
            if name == "span" and "tg-spoiler" not in attributes:
                raise ValueError('Tag "span" must have class "tg-spoiler"')
            open_tags.append(name)
        return ""

    text = _TAG.sub(drop, source)
    if open_tags:
        raise ValueError(f'Can\'t find end tag corresponding to start tag "{open_tags[-1]}"')
    return _CHARACTER.sub(lambda character: html.unescape(character[0]), text)
