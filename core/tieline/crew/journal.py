"""`#sessions`: a thread for each turn of a crew member and each run of a workflow, and their workspaces."""

import contextlib
import time

from tieline.conversations.conversation import Conversation
from tieline.conversations.prompt import is_silence
from tieline.conversations.services import Services
from tieline.conversations.transcript import one_line
from tieline.crew.rooms import SESSIONS, Rooms
from tieline.errors import Problem
from tieline.personas import MAIN
from tieline.store.facts import Facts
from tieline.store.inbox import Item


class Journal:
    def __init__(self, services: Services, rooms: Rooms) -> None:
        self._services, self._rooms = services, rooms
        self._open = Facts(services.db, "open in #sessions", tuple[int, float])
        services.on_start.append(self._began)
        services.on_finish.append(self._ended)

    def _began(self, conversation: Conversation, item: Item) -> None:
        in_crew = conversation.turn is not None and conversation.turn.setup.persona.in_crew
        if conversation.is_guest or not (in_crew or conversation.workflow_name):
            return
        with contextlib.suppress(OSError):  # The agent will find out, if it has any use for it.
            (self._services.config.home.workspaces / conversation.key).mkdir(parents=True, exist_ok=True)
        if conversation.is_internal or conversation.persona_name != MAIN:
            self._thread(conversation, item)

    def _ended(self, conversation: Conversation, item: Item) -> None:
        workflow = conversation.workflow_name
        if not (workflow or self._open.get(str(item.id))):
            return
        thread, began_at = self._thread(conversation, item)
        self._open.remove(str(item.id))
        answer = item.answer or ""
        outcome = "silent" if item.state == "done" and is_silence(answer) else item.state
        text = f"Ended after {max(time.time() - began_at, 0):.1f} s: {outcome}."
        if conversation.is_internal and outcome != "silent":
            text += f" {one_line(answer, 200)}"
        with contextlib.suppress(Problem):  # The thread has outlived `keep_days`.
            self._rooms.post(SESSIONS, f"@{conversation.persona_name}", text, thread, [outcome])
        if workflow:
            with contextlib.suppress(OSError):  # Only an empty one goes.
                (self._services.config.home.workspaces / conversation.key).rmdir()

    def _thread(self, conversation: Conversation, item: Item) -> tuple[int, float]:
        if begun := self._open.get(str(item.id)):
            return begun
        request, workflow = item.request, conversation.workflow_name
        if workflow:
            what = f"the workflow {workflow}, for {request.sender}"
        elif conversation.is_internal:
            what = f"a message from {request.sender or '@owner'}: {one_line(request.text, 100)}"
        else:  # Any agent can read this room, so a chat's words stay out of it.
            what = f"a message on {conversation.place.channel}"
        workspace = self._services.config.home.workspaces / conversation.key
        text = f"{conversation.handle} began {what}\nWorkspace: {workspace}"
        post = self._rooms.post(
            SESSIONS, f"@{conversation.persona_name}", text, tags=[workflow] * bool(workflow)
        )
        self._open.put(str(item.id), (post.id, post.created_at))
        return post.id, post.created_at
