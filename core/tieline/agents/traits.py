"""What tieline has to know about an agent: how to start it, how to bound it, and its quirks."""

import json
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from tieline.errors import Problem


class Setting(Struct, frozen=True):
    """What makes an agent behave in some way: arguments, variables, and `_meta` for an ACP session."""

    arguments: tuple[str, ...] = ()
    env: Mapping[str, str] = {}
    meta: Mapping[str, Any] = {}
    json_env: Mapping[str, Mapping[str, Any]] = {}
    """Added to the JSON object that the user may have put in each of these variables."""

    def apply_to(self, env: dict[str, str]) -> None:
        env.update(self.env)
        for name, additions in self.json_env.items():
            try:
                merged = dict(json.loads(env.get(name) or "{}"))
                for key, value in additions.items():
                    merged[key] = [*merged.get(key, []), *value] if isinstance(value, list) else value
            except ValueError, TypeError:
                raise Problem(f"{name} must be a JSON object, with no comments.") from None
            env[name] = json.dumps(merged)


class Agent(Struct, frozen=True, kw_only=True):
    name: str
    driver: str
    command: tuple[str, ...]
    asks: bool = True
    """It has a permission step."""
    is_generic: bool = False
    """It is an ACP agent without a preset, so what it does without a permission request is unknown."""
    executes_prompt: bool = False
    """It runs the prompt as a program, so the prompt may contain only the owner's text."""
    asking_mode: str | None = None
    """The ACP mode in which it asks."""
    always: Setting = Setting()
    no_tools: Setting | None = None
    no_save: Setting | None = None
    trusting: Setting | None = None
    """For an agent that wants its folder trusted."""
    project_files: tuple[str, ...] = ()
    """Relative paths that it loads with no trust check of its own. If one exists, `cwd` needs trust."""
    distrusting: Setting | None = None
    """Keeps it from loading `project_files` that appear while it runs in an untrusted directory."""
    for_guests: Setting | None = Setting()
    """Keeps it from reading outside its folder unasked. None if nothing does."""
    hiding: Callable[[Path], Setting] | None = None
    """Forbids it to read a file."""
    serving: Callable[[Mapping[str, Any]], Setting] | None = None
    """Gives it tieline's MCP server, if ACP's way leaves no room for that server's rules."""
    shared: bool = False
    """One process serves many sessions."""
    rerunnable: bool = True
    """It reports its tools, so a turn that used none may safely run again."""
    describes_late: bool = False
    """It may ask about a call before it has given the arguments."""
    asks_to_leave_folder: bool = False
    """Before a call that reaches outside its folder, it asks about that alone."""
    drops_unknown_commands: bool = False
    """It ignores a prompt that starts with a slash, unless that is one of its commands."""
    unlisted_commands: tuple[str, ...] = ()
    package: str = ""
    """What npm installs."""
    adapts: str = ""
    """The program for which `command` is the ACP adapter."""
    login: str = ""
    resume_command: str = ""

    @property
    def needs_trust(self) -> bool:
        return self.trusting is not None

    @property
    def loads_project_files(self) -> bool:
        return self.needs_trust or bool(self.project_files)

    @property
    def supports_no_tools(self) -> bool:
        return self.no_tools is not None

    @property
    def supports_no_save(self) -> bool:
        return self.no_save is not None

    def describe_approval_limits(self) -> str:
        """Return what the approval mode does not enforce for this agent, or an empty string."""
        if not self.asks:
            return "It acts without asking."
        if self.is_generic:
            return "tieline cannot guarantee that this agent asks: it may use tools of its own unasked."
        return ""

    def resume_hint(self, session_id: str) -> str | None:
        """The command that opens the session in the agent's own interface."""
        return f"{self.resume_command} {shlex.quote(session_id)}" if self.resume_command else None

    def not_installed(self, otherwise: str) -> str:
        from tieline.render import code

        mend = (
            f"Install it with `npm install -g {self.package}`"
            if self.package
            else "Check the agent's command"
        )
        return f"{code(self.command[0])} is not installed, or not on the PATH. {mend}, or {otherwise}."

    def settings(
        self, *, tools: str, save: bool, trusted: bool = False, guest: bool = False
    ) -> list[Setting]:
        """Raises Problem for a bound that this agent cannot honour."""
        if guest and self.executes_prompt:
            raise Problem("This agent executes its prompt, so it cannot serve guests. Choose another agent.")
        trust_setting = self.trusting if trusted else self.distrusting
        chosen = [self.always, trust_setting] if trust_setting else [self.always]
        for wanted, setting, written in (
            (tools == "none", self.no_tools, 'tools = "none"'),
            (not save, self.no_save, "save = false"),
        ):
            if wanted and setting is None:
                raise Problem(f"This agent cannot honour `{written}`. Remove that, or choose another agent.")
            if wanted and setting is not None:
                chosen.append(setting)
        if guest:
            if self.for_guests is None:
                raise Problem(
                    f"`{self.name}` reads any file on the machine without asking, so it cannot serve guests. "
                    "Give their persona another agent."
                )
            chosen.append(self.for_guests)
        return chosen
