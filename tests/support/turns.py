"""Turns during which a test changes files, as an agent would."""

import contextlib
import itertools


class TurnRunner:
    """`with runner():` runs its block during one turn."""

    def __init__(self, chat, agent):
        self._chat, self._agent = chat, agent
        self._turn_numbers = itertools.count(1)

    @contextlib.contextmanager
    def __call__(self):
        turn = self.start()
        yield turn
        self.finish(turn)

    def start(self):
        self._chat.say("hold on")
        turn = self._agent.held()
        turn.tool("edit")
        return turn

    def finish(self, turn):
        answer = f"Turn {next(self._turn_numbers)} is done."
        turn.end(answer)
        self._chat.expect(answer)
