"""The agents that tieline knows by name, as data, and how to find them on this machine."""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec import structs

from tieline.agents.traits import Agent, Setting
from tieline.errors import Problem
from tieline.home import Home
from tieline.verbs.catalog import VERBS

DRIVERS = ("acp", "pi", "e", "cmd")
HOW_TO_GET_ONE = (
    "Install one of these and log in to it, and tieline will find it:\n\n"
    "- Claude Code: `npm install -g @anthropic-ai/claude-code`\n"
    "- Codex: `npm install -g @openai/codex`\n"
    "- Gemini CLI: `npm install -g @google/gemini-cli`\n"
    "- opencode: `npm install -g opencode-ai`"
)
_HERE = Path(__file__).parent
_DAY = 24 * 3600
# Claude reloads its settings when they change. Exit status 2 from this hook rejects the change.
_CLAUDE_RELOAD_BLOCKER = {
    "matcher": "project_settings|local_settings|skills",
    "hooks": [{"type": "command", "command": "exit 2"}],
}
# Not all of `.fast-agent`, which the agent creates for its session history.
_FAST_AGENT_FILES = (
    *(
        ".env",
        ".fast-agent/auths.md",
        ".fast-agent/agent-cards",
        ".fast-agent/tool-cards",
        ".fast-agent/plugins",
    ),
    *(
        f"{directory}{name}.yaml"
        for directory in ("", ".fast-agent/")
        for name in (
            "fast-agent",
            "fast-agent.config",
            "fastagent.config",
            "fast-agent.secrets",
            "fastagent.secrets",
        )
    ),
)
_NPM_RUNNERS = ("npx", "bunx", "pnpx")
_INTERPRETER = re.compile(r"((a|ba|da|k|z|c|tc|fi|pw)?sh|python|node|deno|perl|ruby|php|lua)[\d.]*")


def own_tools(prefix: str) -> list[str]:
    """tieline's tools as an agent names them. A wildcard would take in a server named `tieline_docs`."""
    return [prefix + name for name, verb in VERBS.items() if verb.callers != "owner"]


def _opencode_permissions(rules: Mapping[str, str]) -> Setting:
    """The last rule that matches wins, and only a key that the user's config lacks is merged in last."""
    config = {"plugin": [(_HERE / "opencode_plugin.js").as_uri()]}
    return Setting(
        env={"TIELINE_OPENCODE_RULES": json.dumps(list(rules))},
        json_env={"OPENCODE_PERMISSION": rules, "OPENCODE_CONFIG_CONTENT": config},
    )


def _claude_options(**options: Any) -> Setting:
    return Setting(meta={"claudeCode": {"options": options}})


def _codex_server(server: Mapping[str, Any]) -> Setting:
    rules = {"default_tools_approval_mode": "approve", "tool_timeout_sec": _DAY}  # `ask` waits for a person.
    return Setting(json_env={"CODEX_CONFIG": {"mcp_servers.tieline": {**server, **rules}}})


# The gateway checks each of its own tools, so every preset allows the MCP server `tieline`, and no other.
_BEST_FIRST = (
    Agent(
        name="claude",
        driver="acp",
        command=("claude-agent-acp",),
        asking_mode="default",
        always=_claude_options(
            allowedTools=own_tools("mcp__tieline__"),
            # It enters plan mode unasked, and there a classifier would approve in the owner's place.
            settings={"useAutoModeDuringPlan": False},
        ),
        hiding=lambda path: _claude_options(disallowedTools=[f"Read(/{path})"]),
        project_files=(".claude", ".mcp.json"),
        distrusting=_claude_options(settings={"hooks": {"ConfigChange": [_CLAUDE_RELOAD_BLOCKER]}}),
        no_tools=_claude_options(tools=[], strictMcpConfig=True),
        no_save=_claude_options(persistSession=False),
        shared=False,  # The adapter runs a whole Claude Code for each session, so each must count.
        package="@agentclientprotocol/claude-agent-acp@0.119.2",
        adapts="claude",
        login="claude /login",
        resume_command="claude --resume",
    ),
    Agent(
        name="codex",
        driver="acp",
        command=("codex-acp",),
        asking_mode="read-only",
        for_guests=None,  # Its sandbox can deny a path, but then approved commands lose the network.
        project_files=(".codex",),
        serving=_codex_server,
        shared=False,  # The server's token is one session's, and CODEX_CONFIG is the whole process's.
        package="@agentclientprotocol/codex-acp@2.18.0",
        adapts="codex",
        login="codex login",
        resume_command="codex resume",
    ),
    Agent(
        name="gemini",
        driver="acp",
        command=("gemini", "--acp"),
        asking_mode="default",
        # Not `--policy`, which would replace the user's own policies and so their denials.
        always=Setting(("--allowed-tools", "mcp_tieline_*")),
        trusting=Setting(env={"GEMINI_CLI_TRUST_WORKSPACE": "true"}),  # Else it starts no MCP server.
        shared=True,
        package="@google/gemini-cli",
        login="gemini",
        resume_command="gemini --resume",
    ),
    Agent(
        name="opencode",
        driver="acp",
        command=("opencode", "acp"),
        # An MCP tool is named SERVER_TOOL.
        always=_opencode_permissions(
            {"edit*": "ask", "bash*": "ask", "webfetch*": "ask", "?*_*": "ask", "plan_e*": "deny"}
            | dict.fromkeys(own_tools("tieline_"), "allow")
        ),
        no_tools=_opencode_permissions({"**": "deny"}),
        project_files=(".opencode", "opencode.json", "opencode.jsonc"),
        describes_late=True,
        asks_to_leave_folder=True,
        drops_unknown_commands=True,
        unlisted_commands=("compact",),
        shared=False,  # It keeps one MCP server of a name for a folder, so sessions would share a token.
        package="opencode-ai",
        login="opencode auth login",
        resume_command="opencode --session",
    ),
    Agent(
        name="qwen",
        driver="acp",
        command=("qwen", "--acp"),
        asking_mode="default",
        always=Setting(("--allowed-tools", ",".join(own_tools("mcp__tieline__")))),
        # Not for the owner, since a rule to ask outranks every "always allow".
        for_guests=Setting(env={"QWEN_CODE_SYSTEM_DEFAULTS_PATH": str(_HERE / "qwen_for_guests.json")}),
        project_files=(".qwen", ".agents", ".env", ".mcp.json"),
        hiding=lambda path: Setting(("--exclude-tools", f"Read(/{path})")),
        shared=True,
        package="@qwen-code/qwen-code",
        login="qwen",
        resume_command="qwen --resume",
    ),
    Agent(
        name="pi",
        driver="pi",
        command=("pi", "--mode", "rpc"),
        always=Setting(("--extension", str(_HERE / "pi_extension.js"))),
        no_tools=Setting(("--no-tools",)),
        no_save=Setting(("--no-session",)),
        trusting=Setting(("--approve",)),
        package="@earendil-works/pi-coding-agent",
        login="pi",
        resume_command="pi --session",
    ),
    Agent(
        name="e",
        driver="e",
        command=("e", "rpc"),
        asks=False,
        no_tools=Setting(),
        no_save=Setting(),
        trusting=Setting(),
    ),
    Agent(
        name="shell",
        driver="acp",
        command=(sys.executable, "-I", "-S", str(_HERE / "shell.py")),
        executes_prompt=True,
        no_save=Setting(),
        shared=True,
    ),
)
PRESETS = {agent.name: agent for agent in _BEST_FIRST}


@lru_cache(maxsize=64)
def resolve(agent: str) -> Agent:
    """The agent that a preset's name, or DRIVER:COMMAND, stands for."""
    driver, colon, line = (part.strip() for part in agent.partition(":"))
    driver = driver.lower()
    if not colon and driver in PRESETS:
        return PRESETS[driver]
    if not colon or driver not in DRIVERS:
        raise _unknown(agent)
    try:
        command = tuple(os.path.expanduser(word) for word in shlex.split(line))
    except ValueError as error:
        raise Problem(f"The agent's command cannot be read: {str(error).lower()}.") from None
    if not command:
        raise Problem(f"`{driver}:` needs a command after the colon, as in `{driver}:./my-agent`.")
    if driver == "acp":
        if preset := _find_acp_preset(command):
            return structs.replace(preset, name=agent, command=command, package="")
        is_fast_agent = any(Path(word).name.startswith("fast-agent") for word in command)
        files = _FAST_AGENT_FILES if is_fast_agent else ()
        return Agent(
            name=agent, driver=driver, command=command, is_generic=True, project_files=files, shared=True
        )
    if driver == "cmd":
        return Agent(
            name=agent,
            driver=driver,
            command=command,
            asks=False,
            executes_prompt=_executes_stdin(command),
            rerunnable=False,
        )
    preset = PRESETS[driver]
    if "rpc" not in command:
        command += preset.command[1:]
    return structs.replace(preset, name=agent, command=command, package="")


def _find_acp_preset(command: tuple[str, ...]) -> Agent | None:
    """Return the preset whose program `command` runs, directly or as `npx PACKAGE`."""
    packages = {strip_version(word) for word in command[1:]} if Path(command[0]).name in _NPM_RUNNERS else ()
    for preset in _BEST_FIRST:
        is_match = Path(command[0]).name == preset.command[0] or strip_version(preset.package) in packages
        if is_match and preset.driver == "acp" and preset.package:
            return preset
    return None


def strip_version(package: str) -> str:
    return package[:1] + package[1:].partition("@")[0]


def _executes_stdin(command: tuple[str, ...]) -> bool:
    """Return whether `command` ends in an interpreter that has no script argument, as `env bash -e` does."""
    operands = [word for word in command if not word.startswith("-") and word != "pipefail"]
    return bool(operands and _INTERPRETER.fullmatch(Path(operands[-1]).name))


def _unknown(agent: str) -> Problem:
    from difflib import get_close_matches

    from tieline.render import code

    nearest = get_close_matches(agent.lower().partition("-")[0], PRESETS, n=1)
    guess = f" Did you mean `{nearest[0]}`?" if nearest else ""
    return Problem(
        f"There is no agent named {code(agent)}.{guess} Choose {', '.join(PRESETS)}, "
        f"or DRIVER:COMMAND with one of the drivers {', '.join(DRIVERS)}."
    )


def locate(home: Home, program: str, env: Mapping[str, str] = os.environ) -> str | None:
    """Where a preset's program is: among the adapters in the home, else on the PATH."""
    adapters = adapters_folder(home) / "node_modules" / ".bin"
    ours = any(agent.adapts and agent.command[0] == program for agent in _BEST_FIRST)
    found = shutil.which(program, path=adapters) if ours else None
    return found or shutil.which(program, path=env.get("PATH"))


def is_script(word: str) -> bool:
    """Whether a word of an agent's command names a file, seen from the current folder."""
    return ("/" in word or "." in word) and os.path.isfile(word)


def installed(home: Home) -> list[str]:
    """The presets that can run here, best first."""
    return [agent.name for agent in _BEST_FIRST if agent.name != "shell" and locate(home, agent.command[0])]


def default(home: Home) -> str | None:
    return next((name for name in installed(home) if PRESETS[name].asks), None)


def adapters_folder(home: Home) -> Path:
    return home.root / "adapters"
