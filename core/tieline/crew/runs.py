"""A workflow's run: one inbox item, in a conversation of its own. Its state is read from inbox and outbox."""

import os
import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from tieline.addresses import OWNER_NAMES, Place
from tieline.channels.folder import CREW
from tieline.conversations.conversation import Conversation
from tieline.conversations.directory import Directory
from tieline.conversations.prompt import SILENCE, is_silence
from tieline.errors import Problem
from tieline.store.facts import Facts
from tieline.store.inbox import NOBODY, Item, Request
from tieline_protocol.events import Quote

if TYPE_CHECKING:
    from tieline.crew.workflow import Workflow


class Run(NamedTuple):
    id: int
    began_at: float
    state: str
    """queued, running, failed, stopped, silent; done; or, for a chat, pending, delivered, undelivered."""
    detail: str


def publish_id(item: Item) -> str:
    return f"workflow-run-{item.id}"


class Runs:
    def __init__(self, directory: Directory) -> None:
        self._directory, self._services = directory, directory.services
        self._last = Facts(self._services.db, "last run", int)
        self.refused = Facts(self._services.db, "last run refused", int)
        """For each workflow, the last run whose answer its address did not take."""
        self._services.on_start.append(self._continued)

    def start(
        self,
        workflow: Workflow,
        cause: str,
        values: Mapping[str, str],
        *,
        data: Sequence[Quote] = (),
        hops: int = 0,
        source: str | None = None,
    ) -> Item:
        """Only `values` join the owner's words. `data` reaches the agent between untrusted markers."""
        limits = self._services.config.settings.limits
        if hops > limits.hops:
            raise Problem(f"A chain of messages and workflows passed {limits.hops} (`limits.hops`).")
        if len(self._directory.busy) >= limits.queue:
            raise Problem(f"{limits.queue:,} runs are waiting already (`limits.queue`).")
        place = Place(CREW, workflow.persona, f"{workflow.name}.{os.urandom(6).hex()}")
        conversation = self._directory.open(place)
        now = datetime.fromtimestamp(time.time(), workflow.zone)
        clock = {"DATE": f"{now:%Y-%m-%d}", "TIME": f"{now:%H:%M}"}
        audience = "is only recorded" if workflow.report_to == NOBODY else f"goes to {workflow.report_to}"
        task = workflow.filled(clock | dict(values))
        text = (
            f"The workflow {workflow.name}, started by {cause}:\n\n{task}\n\n"
            f"Your answer {audience}. If there is nothing to report, answer only {SILENCE}. "
            f"This run's address is {conversation.handle}, and its workspace is "
            f"{self._services.config.home.workspaces / conversation.key}"
        )
        request = Request(
            text=text,
            sender=cause,
            literal=True,
            context=data,
            hops=hops,
            report_to=workflow.report_to,
            timeout=workflow.timeout,
        )
        item = self._directory.submit(conversation, request, source)
        self._last.put(workflow.name, item.id)
        return item

    def last(self, name: str) -> Run | None:
        return self.get(number) if (number := self._last.get(name)) else None

    def get(self, number: int) -> Run | None:
        item = self._services.inbox.get(number)
        return Run(item.id, item.received_at, *self._state(item)) if item else None

    def _state(self, item: Item) -> tuple[str, str]:
        answer, address = item.answer or "", item.request.report_to or NOBODY
        if item.state != "done":
            return "queued" if item.state == "waiting" else item.state, answer
        if is_silence(answer):
            return "silent", ""
        is_for_a_chat = address in OWNER_NAMES or not address.startswith(("@", "#", NOBODY))
        if not is_for_a_chat and item.id not in self.refused.all().values():
            return "done", answer
        if not (parcels := self._services.outbox.parcels.published(publish_id(item))):
            return "undelivered", f"It did not go out to {address}. The answer was:\n\n{answer}"
        if stuck := [parcel for parcel in parcels if parcel.state in ("failed", "unknown")]:
            return "undelivered", f"{stuck[0].error}. See `tieline outbox`."
        return "delivered" if all(parcel.state == "delivered" for parcel in parcels) else "pending", answer

    def _continued(self, conversation: Conversation, item: Item) -> None:
        """After a crash or a delegate's report, a later item carries the run on."""
        if (name := conversation.workflow_name) and item.request.report_to:
            last = self._services.inbox.get(self._last.get(name) or 0)
            if last and last.conversation == conversation.id:
                self._last.put(name, item.id)
