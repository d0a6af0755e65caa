"""An A2A endpoint. A sender is a chat, a context is a thread, and a task is one turn.

What the core says during a turn goes into the task's history. The `turn` op then says what it was:
a question, the answer, or the cause of a failure.
"""

import asyncio
import mimetypes
from pathlib import Path

from tieline_common.imports import leave_out

leave_out("grpc", "opentelemetry", "sqlalchemy", "fastapi")

from a2a.types import a2a_pb2 as a2a  # noqa: E402
from endpoint import open_server  # noqa: E402
from handler import Handler, message_in, text_of  # noqa: E402
from ledger import ENDED, Ledger  # noqa: E402

from tieline_protocol import ops  # noqa: E402
from tieline_protocol.errors import BridgeError  # noqa: E402
from tieline_protocol.events import Message, Reaction  # noqa: E402
from tieline_protocol.kit import Bridge  # noqa: E402

_STATES = {
    "working": a2a.TASK_STATE_WORKING,
    "asking": a2a.TASK_STATE_INPUT_REQUIRED,
    "done": a2a.TASK_STATE_COMPLETED,
    "failed": a2a.TASK_STATE_FAILED,
    "stopped": a2a.TASK_STATE_CANCELED,
}
_LARGEST_FILE = 10_000_000
_NEARLY_FULL = 3_990_000  # Of `max_message_len`.


class A2A(Bridge):
    key_window = 7 * 24 * 3600

    def __init__(self) -> None:
        super().__init__()
        self._ledger = Ledger(self.data / "tasks.db")

    async def listen(self) -> None:
        server, listener = open_server(Handler(self._ledger, self._pass_on, self._stop))
        self.ready()
        for sender, message_id in self._ledger.undelivered():
            self._pass_on(sender, message_id)
        await server.startup([listener])  # Not `serve`, which wakes ten times a second.
        await asyncio.Event().wait()

    async def send(self, op: ops.Send) -> str:
        return self._add(op, a2a.Part(text=op.text, media_type="text/markdown"))

    async def send_file(self, op: ops.SendFile) -> str:
        if (path := Path(op.path)).stat().st_size > _LARGEST_FILE:
            raise BridgeError("refused", "a file for an A2A caller has at most 10 MB")
        content = await asyncio.to_thread(path.read_bytes)
        mime = mimetypes.guess_type(path.name)[0] or "application/octet-stream"
        return self._add(op, a2a.Part(raw=content, filename=path.name, media_type=mime))

    async def typing(self, op: ops.Op) -> None:
        """The task's state says as much."""

    async def turn(self, op: ops.Turn) -> None:
        task = self._ledger.with_message(op.chat, op.reply_to or "")
        if task is None or task.status.state in ENDED or op.state == "merged":
            return
        # Only its first message can end a task. A reply that was not `merged` left the question open.
        state = op.state if op.reply_to == task.history[0].message_id else "asking"
        said = _said_lately(task)
        if state == "failed" and task.status.state == a2a.TASK_STATE_SUBMITTED and not said:
            task.status.state = a2a.TASK_STATE_REJECTED
        else:
            task.status.CopyFrom(a2a.TaskStatus(state=_STATES[state]))
        if state == "done":
            files = [part for each in task.history for part in each.parts if part.HasField("raw")]
            if parts := [*_answer_in(said), *files]:
                task.artifacts.append(a2a.Artifact(artifact_id="answer", name="answer", parts=parts))
        elif state != "working" and said:
            task.status.message.CopyFrom(said[-1])
        self._ledger.save(op.chat, task)

    def _add(self, op: ops.Send | ops.SendFile, part: a2a.Part) -> str:
        task = self._ledger.with_message(op.chat, op.reply_to or "")
        task = task or self._ledger.open_in(op.chat, op.thread or "") or self._latest(op)
        message_id = op.key or str(len(task.history))
        if any(message.message_id == message_id for message in task.history):
            return message_id
        message = task.history.add(
            message_id=message_id, task_id=task.id, context_id=task.context_id, role=a2a.ROLE_AGENT
        )
        message.parts.append(part)
        if task.status.state == a2a.TASK_STATE_COMPLETED:  # A reply that had to be approved first.
            task.artifacts.append(a2a.Artifact(artifact_id=message_id, parts=[part]))
        self._ledger.save(op.chat, task)
        return message_id

    def _latest(self, op: ops.Op) -> a2a.Task:
        for task in self._ledger.newest_first(op.chat):
            if task.context_id == op.thread:
                return task
        raise BridgeError("refused", "A2A can only answer: this sender has no task in that context")

    def _pass_on(self, sender: str, message_id: str) -> None:
        task = self._ledger.with_message(sender, message_id)
        assert task
        # As a group, it never becomes the owner's private chat, where notices would go unread.
        message = Message(
            chat=sender,
            thread=task.context_id,
            sender=sender,
            text=text_of(message_in(task, message_id)),
            msg_id=message_id,
            group=True,
            mentioned=True,
        )

        async def until_stored() -> None:
            await self.deliver(message)
            self._ledger.mark_delivered(sender, message_id)

        self.in_background(until_stored())

    def _stop(self, sender: str, task: a2a.Task) -> None:
        self.emit(Reaction(chat=sender, thread=task.context_id, sender=sender, emoji="🛑"))


def _said_lately(task: a2a.Task) -> list[a2a.Message]:
    """What the core has said since the caller last did."""
    last = max(index for index, message in enumerate(task.history) if message.role == a2a.ROLE_USER)
    return list(task.history[last + 1 :])


def _answer_in(said: list[a2a.Message]) -> list[a2a.Part]:
    """The last text. The core splits one only where the two pieces would not fit a message together."""
    texts = [part for each in said for part in each.parts if part.HasField("text")]
    start = len(texts) - 1
    while start > 0 and texts[start - 1].ByteSize() + texts[start].ByteSize() > _NEARLY_FULL:
        start -= 1
    return texts[start:]


if __name__ == "__main__":
    A2A().run()
