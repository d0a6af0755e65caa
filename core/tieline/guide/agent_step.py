"""Set-up's first step: which agent, in which folder."""

import os
import shlex
from pathlib import Path

from tieline.agents import adapters, presets
from tieline.control import client
from tieline.errors import Problem
from tieline.guide.asking import ask, choose, explain, heading, say
from tieline.health.readiness import exposure
from tieline.home import Home
from tieline.settings import Config
from tieline.terminal.first_run import install_if_wanted

_SHELL = "no model: runs the command that you type, once you approve it"


def choose_agent(home: Home) -> None:
    config = Config(home)
    agent = _agent(home, config.settings.agent)
    cwd = ask(
        "Folder that it works in", config.settings.cwd or str(config.cwd), lambda it: _folder(config, it)
    )
    remark = client.call(home, "setup_choose", {"agent": agent, "cwd": cwd}).text
    say(f"✓ Saved in {home.settings}. {remark}".rstrip())
    if warning := exposure(home, config.folder(cwd)):
        say(f"! {warning}")


def _agent(home: Home, current: str | None) -> str | None:
    heading("Agent")
    menu = {
        name: "installed" if presets.PRESETS[name].asks else "installed; acts without asking"
        for name in presets.installed(home)
    }
    lacking = adapters.missing(home)
    menu |= dict.fromkeys(lacking, "installed; needs its adapter, which this installs")
    if not menu and not current:
        explain(f"No coding agent is installed here. {presets.HOW_TO_GET_ONE}")
        menu["later"] = "go on without one"
    default = current or presets.default(home) or next((it for it in (*lacking, "later") if it in menu), None)
    agent = choose("Agent, or DRIVER:COMMAND", menu | {"shell": _SHELL}, default, lambda it: _other(home, it))
    if agent in lacking and not install_if_wanted(home, agent):
        return _agent(home, current)
    return None if agent == "later" else agent


def _other(home: Home, answer: str) -> str:
    agent = presets.resolve(answer)
    if not presets.locate(home, agent.command[0]):
        raise Problem(agent.not_installed("choose another"))
    # The gateway may start anywhere, so a script is named in full.
    words = [os.path.abspath(word) if presets.is_script(word) else word for word in agent.command]
    return answer if tuple(words) == agent.command else f"{agent.driver}:{shlex.join(words)}"


def _folder(config: Config, answer: str) -> str:
    is_known = answer == config.settings.cwd or answer in config.settings.folders
    if answer == str(config.cwd):
        config.create_fallback_cwd()
    # A folder that is dragged into a terminal arrives quoted.
    spellings = (answer, answer.strip("'\""), answer.replace("\\ ", " "))
    paths = [config.folder(each, None if is_known else Path.cwd()) for each in spellings]
    if not (path := next(filter(os.path.isdir, paths), None)):
        raise Problem(f"There is no folder {paths[0]}. Give one that exists, such as a repository.")
    return answer if is_known else str(path)
