"""Writes a new channel's folder."""

import json
import shutil
import tempfile
from pathlib import Path

from tieline.channels import folder as folders
from tieline.errors import Problem
from tieline.home import Home

TEMPLATE = Path(__file__).with_name("template")
GUIDE = Path(__file__).with_name("add-channel") / "SKILL.md"

_INSTANCE_GUIDE = """\
---
name: {name}
description: Set up {name}, a second instance of the bundled {base} channel.
---

# {name}

This channel runs the code of the bundled `{base}` channel with variables of its own. Follow `{guide}`,
and put the values in the home's `.env` under these names:

{names}
"""


def create(home: Home, name: str, base: str | None) -> Path:
    """The folder appears whole or not at all."""
    folders.check_name(name)
    path = home.channels / name
    if path.exists() or path.is_symlink():
        raise Problem(f"{path} exists already. Choose another name, or remove it.")
    if (folders.BUNDLED / name).is_dir():
        raise Problem(
            f"{name} is a bundled channel. For a second one: `channels new {name}-2 --from {name}`."
        )
    files = _instance(name, base) if base else _from_template(home, name)
    try:
        home.channels.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".new-", dir=home.channels) as drafts:
            (draft := Path(drafts, name)).mkdir()
            for file, text in files.items():
                (draft / file).write_text(text, encoding="utf-8")
            shutil.move(draft, path)
    except OSError as error:
        raise Problem(f"Cannot write {path}: {error.strerror}.") from None
    return path


def _from_template(home: Home, name: str) -> dict[str, str]:
    files = {path.name: path.read_text(encoding="utf-8") for path in TEMPLATE.iterdir() if path.is_file()}
    files["SKILL.md"] = files["SKILL.md"].replace("NAME", name).replace("$DATA", str(home.data / name))
    return files


def _instance(name: str, base: str) -> dict[str, str]:
    original = folders.load(folders.bundled(base), {})
    prefix = _as_variable(name if name[0].isalpha() else f"channel-{name}")
    renamed = {
        variable: f"{prefix}_{variable.removeprefix(f'{_as_variable(base)}_')}"
        for variable in folders.variables_of(original.manifest)
    }
    names = "\n".join(f"- `{mine}` for `{theirs}`" for theirs, mine in renamed.items())
    return {
        folders.MANIFEST: json.dumps({"extends": base, "rename_env": renamed}, indent=2) + "\n",
        "SKILL.md": _INSTANCE_GUIDE.format(
            name=name, base=base, guide=original.path / "SKILL.md", names=names
        ),
    }


def _as_variable(name: str) -> str:
    return name.upper().replace("-", "_")
