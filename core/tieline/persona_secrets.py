"""Teaches the redactor the `env` of every persona, since any agent can read another's file."""

import contextlib

from tieline.errors import Problem
from tieline.personas import Personas
from tieline_protocol.secrets import Redactor


class PersonaSecrets:
    def __init__(self, personas: Personas, redactor: Redactor) -> None:
        self._personas, self._redactor = personas, redactor
        self._learned_roster: object = None

    def refresh(self) -> None:
        """Learn the persona files as they are on disk, approved or not. `doctor` reports an invalid one."""
        with contextlib.suppress(Problem):
            roster = self._personas.roster()
            if roster is None or roster is self._learned_roster:
                return
            self._learned_roster = roster
            for name in roster.names():
                with contextlib.suppress(Problem):
                    self._redactor.learn_environment(roster.powers(name).env)
