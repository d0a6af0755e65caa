"""`/cwd`: which folder the agent works in."""

import os
import re
from pathlib import Path

from tieline import userfiles
from tieline.conversations.checkouts import add_worktree
from tieline.conversations.commands.call import Call, Mistake, Then
from tieline.conversations.setup import setup_of
from tieline.render import code

# Phones turn "--" into a dash, and straight quotes into curly ones.
_FLAG = re.compile(r"(?:--|—|–)(worktree|chat)(?:\s+|\Z)")
_NAME = re.compile(r"""(?:["“'‘`]([^"”'’`]+)["”'’`]|(\S+))\s*""")


async def cwd(call: Call) -> str | Then | None:
    conversation, config = call.conversation, call.services.config
    current, rest, flags = setup_of(conversation).cwd, call.argument, set()
    while flag := _FLAG.match(rest):
        flags.add(flag[1])
        rest = rest[flag.end() :]
    if not rest and not flags:
        now = f"The folder is {_shown(call, current)}."
        if names := config.settings.folders:
            return call.pick(now, ((name, f'/cwd "{name}"') for name in names))
        return f"{now} Give a path, or name some under `[folders]` in `tieline.toml`."
    folder, prompt = _find(call, rest, current) if rest else (current, "")
    is_top_level = conversation.place.thread == call.item.request.msg_id
    if is_top_level or "chat" in flags:
        chat = call.directory.open(conversation.place.whole_chat)
        chat.memory.cwd = str(folder)
        chat.save()
    if "worktree" in flags:
        parent = config.home.worktrees
        folder = await add_worktree(folder, parent, os.urandom(3).hex(), call.services.agent_env())
    if folder != current:
        await conversation.forget_session()
    call.memory.cwd = str(folder)
    conversation.save()
    return call.reply_then(f"📁 {_shown(call, folder)}{', in a new session.' * (folder != current)}", prompt)


def _find(call: Call, text: str, current: Path) -> tuple[Path, str]:
    """The folder that `text` starts with, and the prompt after it."""
    config, match = call.services.config, _NAME.match(text)
    assert match
    name = match[1] or match[2]
    for candidate, prompt in ((text, ""), (name, text[match.end() :])):
        if "\0" not in candidate and os.path.isdir(folder := config.folder(candidate[:1000], current)):
            return folder, prompt
    hint = userfiles.did_you_mean(name, config.settings.folders)
    advice = " Give a full path, or a name from `[folders]` in `tieline.toml`."
    raise Mistake(f"There is no folder {code(name)} from {_shown(call, current)}.{hint or advice}")


def _shown(call: Call, folder: Path) -> str:
    return code(str(folder) if call.conversation.is_private else folder.name)
