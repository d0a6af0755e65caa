"""A persona: a named agent set-up. With no `PERSONA.md` there is only `main`, and nothing more is loaded."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

from msgspec import Struct, structs

from tieline.errors import Problem
from tieline.settings import Config
from tieline.stamps import Reading
from tieline.store.conversations import Approvals

if TYPE_CHECKING:
    from tieline.crew.roster import Roster
    from tieline.crew.shelves import Shelf

MAIN = "main"
Tools = Literal["all", "none"]
POWER_FIELDS = ("agent", "cwd", "approvals", "tools", "env")
SAFEST_VALUES = frozendict(approvals="ask", tools="none")


class Persona(Struct, frozen=True, kw_only=True):
    name: str
    agent: str | None
    """None stands for the first one installed."""
    cwd: Path
    model: str | None = None
    approvals: Approvals = "ask"
    tools: Tools = "all"
    save: bool = True
    env: Mapping[str, str] = {}
    instructions: str = ""
    role: str = ""
    description: str = ""
    files: Sequence[Path] = ()
    in_crew: bool = False
    """It has a file of its own, or teammates."""

    def opening(self, address: str, workspace: Path) -> str:
        """The instructions for one conversation's sessions."""
        if not self.in_crew or self.tools == "none":
            return self.instructions
        own = (
            f"This conversation's own address is {address}. Its workspace, for notes and drafts: {workspace}"
        )
        return f"{self.instructions}\n\n{own}".strip()


class Powers(Struct, kw_only=True, omit_defaults=True):
    """What a persona's files allow it. None follows `tieline.toml`."""

    agent: str | None = None
    cwd: str | None = None
    approvals: str | None = None
    tools: str | None = None
    env: dict[str, str] = {}
    project: str | None = None


def tidy_name(written: str) -> str:
    return written.strip().removeprefix("@").lower()


class Personas:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.projects: Sequence[Path] = ()
        """The folders that the owner trusts."""
        self.vet: Callable[[str, Powers], Powers] = lambda name, powers: powers
        """Gives the powers that count, which are the old ones while new ones await the owner's word."""
        self.has_review_state = False
        """If true, `main` goes through `vet` even with no persona file, since a turn may have removed it."""
        self._reading: Reading[Roster] = Reading()

    def shelves(self) -> list[Shelf]:
        from tieline.crew.shelves import Shelf

        return [Shelf(self._config.home.root), *(Shelf(each / ".tieline", each) for each in self.projects)]

    def roster(self) -> Roster | None:
        if not (self.projects or self._config.home.personas.is_dir()):
            return None
        from tieline.crew.roster import Roster

        return self._reading.get(self.projects, partial(Roster, self._config, self.shelves()))

    def names(self) -> list[str]:
        return roster.names() if (roster := self.roster()) else [MAIN]

    def teammates(self) -> list[str]:
        return roster.teammates() if (roster := self.roster()) else [MAIN]

    def get(self, name: str) -> Persona:
        settings, name = self._config.settings, tidy_name(name)
        plain = Persona(
            name=name,
            agent=settings.agent,
            cwd=self._config.cwd,
            model=settings.model,
            approvals=settings.approvals,
            tools=settings.tools,
            save=settings.save,
        )
        if roster := self.roster():
            return self._with_files(plain, roster)
        if name != MAIN:
            raise Problem(f"There is no persona `{name}`. `tieline personas init` begins a crew.")
        return self._apply_powers(plain, Powers()) if self.has_review_state else plain

    def _with_files(self, plain: Persona, roster: Roster) -> Persona:
        name, member = plain.name, roster.member(plain.name)
        persona = self._apply_powers(plain, roster.powers(name))
        return structs.replace(
            persona,
            model=member.model or persona.model,
            save=plain.save if member.save is None else member.save,
            instructions=roster.instructions(name, member, has_verbs=persona.tools != "none"),
            role=member.role,
            description=member.description,
            files=member.files,
            in_crew=len(roster.names()) > 1,
        )

    def _apply_powers(self, plain: Persona, requested: Powers) -> Persona:
        """Return `plain` with the approved part of `requested`."""
        name, options = plain.name, self._config.options
        powers = self.vet(name, requested)
        if powers.cwd and powers.cwd != requested.cwd and os.path.realpath(powers.cwd) != powers.cwd:
            raise Problem(
                f"The approved `cwd` of @{name}, {powers.cwd}, now leads elsewhere through a symbolic link. "
                f"Restore the directory, or run `tieline personas approve {name}`."
            )
        # The command line speaks of `main`, and outranks its files.
        agent = (name == MAIN and options.agent) or powers.agent or plain.agent
        return structs.replace(
            plain,
            agent=agent,
            cwd=(name == MAIN and options.cwd) or Path(powers.cwd or plain.cwd),
            model=plain.model if agent == plain.agent else None,
            approvals=cast(Approvals, powers.approvals or plain.approvals),
            tools=cast(Tools, powers.tools or plain.tools),
            env=powers.env,
        )
