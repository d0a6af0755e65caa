"""Set-up's second step: one channel, from nothing but its manifest."""

import asyncio
import contextlib
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping

import click

from tieline.channels import folder as folders
from tieline.channels.folder import Folder
from tieline.control import client
from tieline.control.owner import is_running
from tieline.errors import Problem
from tieline.gateway import Gateway
from tieline.guide import codes
from tieline.guide.asking import explain, heading, say
from tieline.guide.pairing import News
from tieline.home import Home
from tieline.store.lock import Busy
from tieline.terminal.text import printable
from tieline.verbs.dispatch import perform
from tieline.verbs.verb import Result
from tieline_protocol.framing import Json
from tieline_protocol.secrets import Redactor, is_secret

_UNSET = "-"
_BUSY_SECONDS = 15


def connect(home: Home, folder: Folder, held: str | None) -> None:
    """`held` describes a change to the channel that the owner has not approved."""
    heading(f"Channel: {folder.name}")
    _check_can_run(folder)
    if held:
        say(held)
        click.confirm("Approve it, and run its code with the values that you give?", abort=True)
    if (guide := folder.cwd / "SKILL.md").exists():
        say(f"  Its guide: {guide}")
    values = _ask_values(folder, folder.variables)
    if owner_env := folder.manifest.owner_env:
        owner = values.get(owner_env)
        values[owner_env] = owner if owner and _confirm(f"Keep the owner, {owner}?") else ""
    while (outcome := _attempt(home, folder, values)).kind != "saved":
        say(f"✗ {outcome.text}")
        if outcome.kind == "lapsed":
            _after_lapse(folder, values)
        elif _confirm("Try again?"):
            values = _ask_values(folder, values)
        else:
            raise Problem(f"Nothing was saved for {folder.name}. To go on: `tieline setup {folder.name}`.")
    say(f"✓ {outcome.text or 'Connected.'}")
    say(f"✓ Saved in {home.env}.")
    for name, value in values.items():
        if os.environ.get(name, "").strip() not in ("", value):
            say(f"! {name} is exported with another value, which wins over .env. Run `unset {name}`.")


def _check_can_run(folder: Folder) -> None:
    complete = folders.load(folder.path, dict.fromkeys(folders.required_by(folder.manifest), "set"))
    if complete.state == "disabled":
        raise Problem(f'{folder.name} is disabled. Remove `"enabled": false` from its channel.json.')
    if complete.state != "starting":
        raise Problem(f"{folder.name} cannot run. {complete.detail}")


def _confirm(question: str, default: bool = True) -> bool:
    return click.confirm(printable(question), default=default)


def _ask_values(folder: Folder, known: Mapping[str, str]) -> dict[str, str]:
    manifest, values = folder.manifest, dict(known)
    for name in (name for name in manifest.requires_env if name != manifest.owner_env):
        while not (value := _ask_value(folder, name, values.get(name))):
            say(f"  {name} is required.")
        values[name] = value
    if manifest.optional_env:
        listed = (f"{it}={_shown(it, values[it])}" if values.get(it) else it for it in manifest.optional_env)
        explain(f"Optional: {', '.join(listed)}")
        if _confirm("Change any of these?", default=False):
            say(f"  Enter leaves one as it is, and {_UNSET} clears it.")
            for name in manifest.optional_env:
                if (value := _ask_value(folder, name, values.get(name))) or name in values:
                    values[name] = value
    return values


def _ask_value(folder: Folder, name: str, current: str | None) -> str:
    if advice := folder.manifest.env_help.get(name):
        explain(advice)
    # A second instance may have given a secret a name of any kind.
    read_as = {mine: theirs for theirs, mine in folder.manifest.rename_env.items()}
    is_hidden = is_secret(name) or is_secret(read_as.get(name, ""))
    hint = f" [{'keep' if is_hidden else _shown(name, current)}]" if current else ""
    question = f"{name}{' (hidden)' * is_hidden}{hint}"
    answer = click.prompt(question, default="", show_default=False, hide_input=is_hidden)
    value = _as_pasted(name, answer)
    if not value.isprintable():
        say("  That holds a control character, as an arrow key makes. Paste it again.")
        return _ask_value(folder, name, current)
    return "" if value == _UNSET else value or current or ""


def _as_pasted(name: str, answer: str) -> str:
    """People copy a whole line from another `.env`, quotes and all."""
    line = re.fullmatch(rf"""(?:export )?{re.escape(name)}=(['"]?)(.*)\1""", answer.strip())
    return line[2] if line else answer.strip()


def _shown(name: str, value: str) -> str:
    redact = Redactor()
    redact.learn({name: value})
    return "…" if is_secret(name) else redact(value)


def _after_lapse(folder: Folder, values: dict[str, str]) -> None:
    if not _confirm("Make a new code? If not, you type your id."):
        name = folder.manifest.owner_env or ""
        values[name] = _ask_value(folder, name, None)


def _attempt(home: Home, folder: Folder, values: Mapping[str, str]) -> News:
    say("Connecting…")
    given = [f"{name}={value}" for name, value in values.items()]
    with _gateway(home) as call:
        result = call("setup_connect", {"name": folder.name, "values": given})
        while not (news := News(result.data, result.text)).is_last:
            if news.kind == "code":
                _show_code(folder, news.text)
            else:
                say(f"  {news.text}")
            result = call("setup_wait", {"name": folder.name})
    return news


def _show_code(folder: Folder, code: str) -> None:
    how = "in a comment that mentions it" if folder.manifest.public else "in private, or with a mention"
    say(f"✓ Connected. From your own account, send the bot this code, {how}:\n")
    click.secho(f"    {code}\n", bold=True)
    say(f"Whoever sends it becomes the owner. Waiting for up to {codes.LIFETIME_SECONDS // 60} minutes…")


@contextlib.contextmanager
def _gateway(home: Home) -> Iterator[Callable[[str, Json], Result]]:
    """Calls verbs on the running gateway. With none, holds the home so that none starts a rival bridge."""
    gateway, deadline = Gateway(home, serving=False), time.monotonic() + _BUSY_SECONDS
    with asyncio.Runner() as runner:
        while not is_running(home):
            try:
                runner.run(gateway.__aenter__())
            except Busy:
                if time.monotonic() > deadline:
                    raise Problem(f"Another tieline command is using {home.root}. Let it finish.") from None
                time.sleep(0.05)
                continue
            try:
                yield lambda verb, arguments: runner.run(perform(gateway, None, verb, arguments))
            finally:
                runner.run(gateway.__aexit__())
            return
    yield lambda verb, arguments: client.call(home, verb, arguments)
