"""Markdown in, the parts that a channel gets out. docs/formatting.md has the rules.

The text is parsed into a flat list of blocks (parse.py, or typed.py where it is passed on as written), packed
into runs that fit (split.py, cut.py), and each run is written by the channel's format (formats/).
"""

from tieline.render.messages import as_plain, caption, live, prefixed, render, smaller
from tieline.render.profile import FORMATS, Part, Profile, length
from tieline.render.quoting import code, escape, fence

__all__ = [
    "FORMATS",
    "Part",
    "Profile",
    "as_plain",
    "caption",
    "code",
    "escape",
    "fence",
    "length",
    "live",
    "prefixed",
    "render",
    "smaller",
]
