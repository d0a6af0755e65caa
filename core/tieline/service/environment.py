"""A service gets none of the shell's variables. This is what it gets, and what it would miss."""

import os
import re

from tieline.channels import folder as folders
from tieline.home import Home
from tieline.settings import read_env_file
from tieline_protocol.secrets import is_secret

_FROM_THE_MANAGER = ("HOME", "USER", "LOGNAME", "SHELL", "LANG", "TMPDIR", "XDG_RUNTIME_DIR")
_FOR_AGENTS_OR_NETWORK = re.compile(
    r"(ANTHROPIC|CLAUDE|OPENAI|CODEX|GEMINI|GOOGLE|OPENCODE|QWEN|PI|AWS|AZURE)_\w+"
    r"|(?i:\w+_PROXY)|SSL_CERT_\w+|\w+_CA_(BUNDLE|CERTS)|XDG_(CONFIG|DATA)_HOME"
)


def recorded() -> dict[str, str]:
    """A relative entry would let the agent's folder supply the programs."""
    entries = dict.fromkeys(filter(os.path.isabs, os.get_exec_path()))
    return {"PATH": os.pathsep.join(entries)}


def whole() -> dict[str, str]:
    return {name: os.environ[name] for name in _FROM_THE_MANAGER if name in os.environ} | recorded()


def left_behind(home: Home) -> list[str]:
    """The exported variables that may matter, and that `.env` lacks or has with another value."""
    saved, found = read_env_file(home), folders.discover(home, {}).values()
    of_channels = {name for folder in found for name in folders.variables_of(folder.manifest)}
    return sorted(
        name
        for name, value in os.environ.items()
        if value and saved.get(name) != value and name not in whole()
        if name in of_channels or is_secret(name) or _FOR_AGENTS_OR_NETWORK.fullmatch(name)
    )
