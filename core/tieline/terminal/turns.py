"""Where each message of this run stands, as told by `turn` ops."""

from typing import Literal

from tieline_protocol.ops import TurnState

_State = Literal["sent", "working", "asking"]


class Turns:
    def __init__(self) -> None:
        self.failed = False
        self.open: dict[str, _State] = {}
        """Holds the turns of an earlier run too."""
        self._ours: set[str] = set()
        self._joined_unseen = False

    def sent(self, msg_id: str) -> None:
        self._ours.add(msg_id)
        self.open[msg_id] = "sent"

    def update(self, msg_id: str, state: TurnState) -> None:
        if self._joined_unseen:
            self._joined_unseen = False
            self._ours.add(msg_id)
        if state == "asking":
            self._no_longer("sent")  # Those were too early to be its answer, and have queued.
        if state == "working" or state == "asking":
            self.open[msg_id] = state
            return
        if self.open.pop(msg_id, None) == "asking" or state == "merged":
            self._no_longer("asking")
        if state == "failed" and self.owns(msg_id):
            self.failed = True
        if state == "merged" and self.owns(msg_id):
            # The turn that it joined is ours now, whether an earlier run began it or it is yet to begin.
            self._ours.update(self.open)
            self._joined_unseen = not self.open

    def owns(self, msg_id: str | None) -> bool:
        return msg_id in self._ours

    @property
    def finished(self) -> bool:
        return not self._joined_unseen and self._ours.isdisjoint(self.open)

    @property
    def asking(self) -> bool:
        """Whether a question is open, and nothing that was sent may yet answer it."""
        states = self.open.values()
        return "asking" in states and "sent" not in states

    def _no_longer(self, state: _State) -> None:
        self.open.update({msg_id: "working" for msg_id, was in self.open.items() if was == state})
