"""A fault in one of tieline's own hooks strands no message."""

from tieline.addresses import Place
from tieline.conversations.offers import Option
from tieline.store.inbox import Request
from tieline_protocol.events import Message

PLACE = Place("terminal", "1")


def broken(*_):
    raise RuntimeError("a bug")


async def test_a_hook_that_fails_leaves_the_queue_moving(idle, caplog):
    idle.services.on_finish.insert(0, broken)
    idle.directory.start()
    conversation = idle.directory.open(PLACE)
    items = [idle.directory.submit(conversation, Request(text="/new")) for _ in range(2)]
    await idle.directory.busy[conversation]
    assert [item.state for item in items] == ["done", "done"]
    assert "a bug" in caplog.text


async def test_an_event_that_meets_a_fault_is_told_and_does_not_end_its_channel(idle, caplog):
    services = idle.services
    services.offers.actions["broken"] = broken
    offer = services.offers.make(PLACE, idle.directory.open(PLACE).id, "?", [Option("Go", action=["broken"])])
    click = Message(chat=PLACE.chat, sender="owner", text=f"tl:{offer.menu.token}.0")
    services.channels.receive(services.channels.terminal, click)
    assert "a bug" in caplog.text and "met a fault in tieline" in caplog.text
