"""The core and the Telegram bridge: start, round trip, idleness, bursts and hot reload."""

import statistics
import time

from tests.bench.figures import duration, percentile, seconds, table
from tests.bench.stage import Stage

IDLE_SECONDS = 10


def rows(stage):
    chats = stage.chats(1050)
    stage.start()
    yield "Start to first poll", duration(statistics.median(stage.restart() for _ in range(5)))
    time.sleep(1)
    yield "First message, which starts the agent", duration(stage.ping())

    stage.converse(10, chats[:10])
    trips, cpu = stage.converse(200, chats[:10])
    yield "Round trip, p50", duration(percentile(trips, 50))
    yield "Round trip, p99", duration(percentile(trips, 99))
    yield "CPU per message", duration(cpu)

    idle = stage.cost(time.sleep, IDLE_SECONDS)
    yield "Idle memory after 10 chats", stage.memory()
    yield "Idle CPU", f"{idle.cpu / idle.seconds:.3%}"

    yield "300 messages over 50 chats", duration(stage.ping(*chats[:50] * 6))
    yield "1,000 new conversations at once", duration(stage.ping(*chats[50:]))
    yield "Memory after them", stage.memory()

    yield "A new channel's folder, until it answers", duration(seconds(add_channel, stage.gateway))
    yield "A change to its code, until it answers", duration(seconds(change_channel, stage.gateway))


def add_channel(gateway):
    bridge = gateway.add_channel("pager")
    bridge.wait_for(lambda: bridge.launches)
    bridge.sync()


def change_channel(gateway):
    bridge = gateway.bridges["pager"]
    gateway.write("channels/pager/helper.py", "changed = True")
    bridge.wait_for(lambda: len(bridge.launches) > 1)
    bridge.sync()


if __name__ == "__main__":
    with Stage() as stage:
        table(["Core and Telegram bridge", ""], rows(stage))
