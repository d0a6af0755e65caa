"""Memory and latency over many messages and conversations: `python -m tests.bench.soak [MESSAGES [CHATS]]`.

A real gateway, with a bridge and an agent that answer at once. With `--stored N` it instead times a
start and the commands that read history, on a `state.db` that holds N messages. Linux only.
"""

import contextlib
import io
import os
import sqlite3
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from tests.support.gateway import Gateway

IN_FLIGHT = 16
STRETCHES = 10
PROBES = 100
IDLE_SECONDS = 30


def resident_megabytes(gateway):
    pages = int(Path(f"/proc/{gateway.process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def cpu_seconds(gateway):
    return int(Path(f"/proc/{gateway.process.pid}/schedstat").read_text().split()[0]) / 1e9


def exchange(chat, messages, in_flight):
    """Send each (chat, number), and wait until all are answered."""
    answers = []
    chat.respond = lambda op: answers.append(op) if op.get("text", "").startswith("echo: ") else None
    for sent, (place, number) in enumerate(messages):
        chat.wait_for(lambda: sent - len(answers) < in_flight)  # noqa: B023
        message = {"chat": place, "sender": chat.OWNER, "msg_id": number, "text": f"message {number}"}
        chat.write({"event": "message", "ack": number, **message})
    chat.wait_for(lambda: len(answers) == len(messages))
    assert sorted(op["text"] for op in answers) == sorted(f"echo: message {n}" for _, n in messages)


def seconds_for(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def round_trips(chats, label):
    """The median for each bridge. They take turns, so the machine's other work affects all alike."""
    times = {chat: [] for chat in chats}
    for number in range(PROBES):
        for chat in chats:
            times[chat].append(seconds_for(partial(exchange, chat, [("probe", f"{label}.{number}")], 1)))
    return " | ".join(f"{statistics.median(each) * 1e3:.2f} ms" for each in times.values())


def soak(gateway, chat, messages=100_000, chats=10_000):
    with Gateway(gateway.home.parent / "control") as control:
        unloaded = control.add_channel()
        control.start()
        gateway.start()
        yield "| Messages | Memory | state.db | Median round trip | That of an unloaded gateway |"
        yield "|---|---|---|---|---|"
        step = messages // STRETCHES
        for first in range(0, messages, step):
            exchange(chat, [(f"c{n % chats}", str(n)) for n in range(first, first + step)], IN_FLIGHT)
            for record in (chat.heard, chat.posts, gateway.agent.heard, gateway.agent.turns):
                record.clear()
            memory, size = resident_megabytes(gateway), (gateway.home / "state.db").stat().st_size / 1e6
            trips = round_trips([chat, unloaded], first)
            yield f"| {first + step:,} | {memory:.1f} MB | {size:.0f} MB | {trips} |"
    cpu = cpu_seconds(gateway)
    time.sleep(IDLE_SECONDS)
    yield f"\nIdle afterwards: {(cpu_seconds(gateway) - cpu) / IDLE_SECONDS:.3%} of a core."


def stored(gateway, chat, messages):
    gateway.start()
    chat.ask("hi", "echo: hi")
    gateway.stop()
    yield "| Stored | Start | /status | /export | read |\n|---|---|---|---|---|"
    for total in (1, messages):
        numbers = f"WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i+1 FROM n LIMIT {total - 1})"
        with contextlib.closing(sqlite3.connect(gateway.home / "state.db")) as db, db:
            db.execute(
                f"{numbers} INSERT INTO inbox (conversation, source, request, received_at, state, session)"
                " SELECT 2 + i % 10000, i, request, received_at, state, i / 10 FROM n, inbox WHERE id=1"
            )
            db.execute(
                f"{numbers} INSERT INTO outbox"
                " (post, position, channel, chat, thread, content, created_at, state)"
                " SELECT i, '', channel, i, '', content, created_at, 'delivered' FROM n, outbox WHERE id=1"
            )
        steps = [
            gateway.start,
            lambda: chat.ask("/status", "Approvals"),
            lambda: chat.ask("/export", "transcript.html"),
            lambda: gateway.call("read", address="chat:42")(),
        ]
        yield f"| {total:,} | {' | '.join(f'{seconds_for(step) * 1e3:.0f} ms' for step in steps)} |"
        gateway.stop()


def main(arguments):
    with (
        tempfile.TemporaryDirectory() as root,
        contextlib.redirect_stdout(io.StringIO()),  # The gateway's own log.
        Gateway(Path(root)) as gateway,
    ):
        chat = gateway.add_channel()
        if arguments[:1] == ["--stored"]:
            lines = stored(gateway, chat, int(arguments[1]))
        else:
            lines = soak(gateway, chat, *map(int, arguments))
        for line in lines:
            print(line, file=sys.__stdout__, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
