"""What goes into a prompt besides the owner's words."""

import asyncio
import base64
import os
import re
from pathlib import Path

from tieline.agents.api import Attachment, Prompt

_IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
_LARGEST_INLINE = 10 * 1024 * 1024  # In base64 it still fits a line, should the agent echo it.
_COMMAND = re.compile(r"/[\w:.-]+(\s|$)")
UNTRUSTED_MARKER = "UNTRUSTED-"
_UNTRUSTED_BLOCK = re.compile(rf"<<<({UNTRUSTED_MARKER}[0-9a-f]{{16}})\n.*?(?:\n\1>>>|\Z)", re.DOTALL)
_MAX_MENTION_LENGTH = 256
_MENTION = re.compile(rf"(?<![!-~])@(?=([^ \t\r\n]{{1,{_MAX_MENTION_LENGTH}}}))")
_PATH_OR_RESOURCE = re.compile(r"^[^\w@]|\.\.|:.")


def has_untrusted_block(text: str) -> bool:
    return bool(_UNTRUSTED_BLOCK.search(text))


def escape_file_mentions(text: str, cwd: Path) -> str:
    """Put a backslash before each `@PATH` in the untrusted blocks of `text`.

    Claude Code attaches the file at PATH without a permission request, even when it has no tools.
    A mention that cannot name a file or an MCP resource, such as `@property`, is unchanged.
    """
    if UNTRUSTED_MARKER not in text or "@" not in text:
        return text
    try:
        entry_names = tuple(name.casefold() for name in os.listdir(cwd))
    except OSError:
        entry_names = ("",)  # A prefix of every mention.

    def escape_mention(mention: re.Match[str]) -> str:
        target = mention[1].casefold()
        may_resolve = _PATH_OR_RESOURCE.search(target) or target.startswith(entry_names)
        return "\\@" if may_resolve or len(target) >= _MAX_MENTION_LENGTH else "@"

    return _UNTRUSTED_BLOCK.sub(lambda block: _MENTION.sub(escape_mention, block[0]), text)


def is_command(text: str) -> bool:
    """An agent knows its own commands only at the very start of a prompt."""
    return bool(_COMMAND.match(text))


def is_image(file: Attachment) -> bool:
    return file.mime in _IMAGE_TYPES


def with_paths(prompt: Prompt) -> str:
    """The text, and where each file is: an agent may want to move an image as well as see it."""
    paths = "\n".join(f"Attached file: {file.path}" for file in prompt.files)
    return paragraphs(prompt.text, paths)


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


async def inline(kind: str, files: list[Attachment]) -> list[dict[str, str]]:
    """Content blocks for those of `files` that can be sent whole. The rest go by path alone."""
    return await asyncio.to_thread(_blocks, kind, files) if files else []


def _blocks(kind: str, files: list[Attachment]) -> list[dict[str, str]]:
    return [
        {"type": kind, "mimeType": file.mime, "data": base64.b64encode(file.path.read_bytes()).decode()}
        for file in files
        if file.path.is_file() and file.path.stat().st_size <= _LARGEST_INLINE
    ]
