"""Finds conversations, and gives each request its place: an answer, a command, or the queue.

A conversation is in memory only while something is going on in it.
"""

import asyncio
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from msgspec.structs import replace

from tieline.addresses import Place
from tieline.conversations import commands, runner
from tieline.conversations.conversation import Conversation
from tieline.conversations.menu import is_yes_or_no, token_of
from tieline.conversations.offers import Offer, Option
from tieline.conversations.services import Services
from tieline.conversations.transcript import count, one_line
from tieline.render import escape
from tieline.store.conversations import Memory, Record
from tieline.store.inbox import Item, Request
from tieline.tasks import spawn

_EXPIRED = "That question is no longer open: it was answered, it expired, or tieline has restarted since."
_ANSWER_AGAIN = "Read the question above, then answer again."
_MOST_QUEUED_MEGABYTES = 64
_SMALL = 4096  # A queue of texts this short is bounded by its count.


class Directory:
    def __init__(self, services: Services) -> None:
        self.services = services
        self.busy: dict[Conversation, asyncio.Task[None]] = {}
        self._loaded: WeakValueDictionary[int, Conversation] = WeakValueDictionary()
        self._tasks: set[asyncio.Task[None]] = set()
        self._open = False
        self.divert: Callable[[Conversation, Item], bool] = lambda conversation, item: False
        """May take an item away to run elsewhere. Asked when it arrives, and again when its turn comes."""

    def start(self) -> None:
        """Go on with what the last run left, then run each request as it is submitted."""
        self._open = True
        for item in self.services.inbox.unfinished():
            if conversation := self.get(item.conversation):
                self._schedule(conversation, item)

    async def stop(self) -> None:
        """Leave the items as they are on disk. The next start treats them as after a crash."""
        self._open = False
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def get(self, number: int) -> Conversation | None:
        return self._loaded.get(number) or self._load(self.services.records.get(number))

    def find(self, place: Place, scope: str = "") -> Conversation | None:
        return self._load(self.services.records.at(place, scope))

    def open(self, place: Place, scope: str = "") -> Conversation:
        """Find a conversation or begin it. A new thread inherits the choices made in its chat."""
        if conversation := self.find(place, scope):
            return conversation
        chat = self.find(place.whole_chat, scope) if place.thread else None
        old = chat.memory if chat else Memory()
        memory = Memory(persona=old.persona, agent=old.agent, cwd=old.cwd, model=old.model)
        conversation = self._load(self.services.records.add(place, scope, memory))
        assert conversation
        return conversation

    def submit(self, conversation: Conversation, request: Request, source: str | None = None) -> Item:
        """Store a request, and run it in its turn."""
        item = self.services.inbox.add(conversation.id, request, source)
        self._schedule(conversation, item, first=request.first)
        return item

    def receive(self, conversation: Conversation, request: Request, source: str | None) -> None:
        """Take what the owner typed or clicked. It answers, if anything, what was asked last."""
        services, place = self.services, conversation.place
        item = services.inbox.add(conversation.id, request, source)
        if commands.parse(request):
            return self._schedule(conversation, item)
        order, address = services.reply_order, self._find_menu_address(place, item)
        if chosen := services.offers.match(address, request):
            if not order.is_after(chosen[0].menu, item):
                return _reject_early_reply(conversation, item, is_menu_open=True)
            order.record_answer(place, item)
            return self._take_up(*chosen, conversation, item)
        question = services.questions.match(address, request)
        is_answer = question and order.is_after(question.menu, item)
        # Any text fits a question with no choices, so an early one is taken as a new request.
        if not is_answer and ((question and question.menu.labels) or order.is_repeat(place, item)):
            return _reject_early_reply(conversation, item, is_menu_open=services.questions.is_open(address))
        if not (is_click := token_of(request.text)):
            if not question and is_yes_or_no(request.text) and services.offers.is_latest_pending(place):
                conversation.notify("That goes to the agent. To answer the offer above, use /pending.", item)
            services.offers.lapse(place)
        if question and is_answer:
            order.record_answer(place, item)
            conversation.finish(item, "merged" if conversation.turn else "done")
            return question.future.set_result(question.answer)
        if is_click:
            return conversation.finish(item, "done", _EXPIRED)
        return self._schedule(conversation, item)

    def _find_menu_address(self, address: Place, item: Item) -> Place:
        """Return `address`, or its chat if `item` is in a thread whose root is an open menu of that chat.

        That is an explicit reply to the menu, so it sets `item.request.reply_to`.
        """
        services, chat = self.services, address.whole_chat
        if address == chat or services.questions.is_open(address):
            return address
        menus = (services.questions.get_menu(chat), services.offers.get_latest_menu(chat))
        if not any(menu and menu.msg_id == address.thread for menu in menus):
            return address
        item.request = replace(item.request, reply_to=address.thread)
        return chat

    def _take_up(self, offer: Offer, option: Option, here: Conversation, reply: Item) -> None:
        services, target = self.services, self.get(offer.conversation)
        if target is None:
            return here.finish(reply, "done", _EXPIRED)
        requests = list(option.requests)
        if target.is_internal:  # No chat shows it. Format 1 stored Retry with no sender and no destination.
            requests = [
                replace(each, report_to="@owner") if not (each.sender or each.report_to) else each
                for each in requests
            ]
        goes_on_here = target is here and bool(requests)
        if goes_on_here and not token_of(reply.request.text):
            requests[-1] = replace(requests[-1], msg_id=reply.request.msg_id, tracked=reply.request.tracked)
        is_seen = services.offers.close(offer, option) or goes_on_here
        remark = "" if is_seen else "OK."
        if remark and (left := services.offers.pending(here.place)):
            remark += f" {count(len(left), 'earlier offer')} still open: /pending."
        here.finish(reply, "merged" if goes_on_here else "done", remark)
        if option.action:
            services.offers.actions[option.action[0]](*option.action[1:])
        if option.post or option.file:
            services.outbox.say(target.place, option.post, file=Path(option.file) if option.file else None)
        for request in requests:
            self.submit(target, request)
        return None

    def _schedule(self, conversation: Conversation, item: Item, *, first: bool = False) -> None:
        if not self._open or self.divert(conversation, item):
            return
        call, limit = commands.parse(item.request), self.services.config.settings.limits.queue
        if call and not call[0].queues:
            self._spawn(runner.to_the_end(conversation, item, commands.run(self, conversation, item, *call)))
        elif _size(item) > _SMALL and sum(map(_size, conversation.queue)) > _MOST_QUEUED_MEGABYTES * 1e6:
            conversation.fail(item, f"{_MOST_QUEUED_MEGABYTES} MB of text is waiting already. See /queue.")
        elif len(conversation.queue) >= limit:
            conversation.fail(item, f"{limit:,} messages are waiting already (`limits.queue`). See /queue.")
        else:
            conversation.queue.insert(0 if first else len(conversation.queue), item)
            if conversation in self.busy:
                self._spawn(runner.announce_wait(conversation, item))
            self.wake(conversation)

    def wake(self, conversation: Conversation) -> None:
        if self._open and conversation.queue and conversation not in self.busy:
            self.busy[conversation] = self._spawn(self._work(conversation))

    async def _work(self, conversation: Conversation) -> None:
        try:
            await runner.work_through(self, conversation)
        finally:
            del self.busy[conversation]

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := spawn(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def _load(self, record: Record | None) -> Conversation | None:
        if record is None:
            return None
        if (conversation := self._loaded.get(record.id)) is None:
            conversation = self._loaded[record.id] = Conversation(self.services, record)
        return conversation


def _reject_early_reply(conversation: Conversation, item: Item, *, is_menu_open: bool) -> None:
    """The reply was meant for something else, so it is neither an answer nor a prompt."""
    reply = f"“{escape(one_line(item.request.text, 40))}”"
    if not is_menu_open:
        notice = f"{reply} counted once. The repeat came too early for any other question."
    elif item.request.reply_to:
        notice = f"{reply} was written for an earlier message, so it was not used. {_ANSWER_AGAIN}"
    else:
        notice = f"{reply} came too early for the latest question, so it was not used. {_ANSWER_AGAIN}"
    conversation.finish(item, "done", f"⚠️ {notice}")


def _size(item: Item) -> int:
    return len(item.request.text) + sum(len(quote.text) for quote in item.request.context)
