"""The rate limit on turns that agents give each other. It holds messages, and drops none."""

import asyncio
import time
from collections import defaultdict, deque

from tieline.conversations.conversation import Conversation
from tieline.conversations.services import Services
from tieline.render import code
from tieline.store.inbox import Item

_WINDOW = 60
_TELL_EVERY = 3600


class Pacing:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._starts: dict[str, deque[float]] = defaultdict(deque)
        self._told_at: dict[str, float] = {}

    async def hold(self, conversation: Conversation, item: Item) -> None:
        is_run_by_an_agent = conversation.is_internal and item.request.hops  # A workflow that one set off.
        if item.request.authority != "agent" and not is_run_by_an_agent:
            return
        name = conversation.persona_name
        limit, starts = self._services.config.settings.limits.agent_turns_per_minute, self._starts[name]
        while len(starts) >= limit:
            if (wait := starts[0] + _WINDOW - time.monotonic()) <= 0:
                starts.popleft()
                continue
            if time.monotonic() - self._told_at.get(name, -_TELL_EVERY) >= _TELL_EVERY:
                self._told_at[name] = time.monotonic()
                self._services.owner.tell(
                    f"⚠️ Other agents are giving {code(f'@{name}')} more than {limit} turns a minute "
                    "(`limits.agent_turns_per_minute`). Their messages are held, not dropped."
                )
            await asyncio.sleep(wait)
        starts.append(time.monotonic())
