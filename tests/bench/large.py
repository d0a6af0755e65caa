"""Large answers, files, transcripts and stores, through the Telegram bridge."""

import contextlib
import os
import sqlite3
import statistics

from tests.bench.commands import command
from tests.bench.figures import duration, percentile, table
from tests.bench.samples import answer
from tests.bench.stage import Stage

FILE_BYTES = 20_000_000
STORED = 1_000_000


def wait_for_file(platform, earlier):
    """The content of the first file that the bot sent after so many posts."""
    [post, *_] = platform.wait_for(lambda: [post for post in platform.posts[earlier:] if post.files])
    return next(iter(post.files.values()))


def get_answer(stage, text):
    platform, earlier = stage.platform, len(stage.platform.posts)
    platform.say("hold on")
    stage.gateway.agent.held().end(f"{text}\n\nThe end of {earlier}.")
    if len(text) < 40_000:
        platform.wait_for_post(f"The end of {earlier}.")
    else:
        assert wait_for_file(platform, earlier).decode().startswith(text)


def receive_file(stage, content):
    stage.platform.say("hold this", files={"data.bin": content})
    turn = stage.gateway.agent.held()
    [path] = stage.gateway.home.rglob("data.bin")
    assert str(path) in str(turn.blocks) and path.read_bytes() == content
    turn.end("Got it.")


def send_file(stage, content):
    earlier = len(stage.platform.posts)
    (path := stage.gateway.work / "data.bin").write_bytes(content)
    stage.gateway.run("send", "@owner", "--file", str(path))
    assert wait_for_file(stage.platform, earlier) == content


def send_file_as_agent(stage, content):
    """Unlike a script's file, an agent's is searched for secrets and private keys."""
    earlier = len(stage.platform.posts)
    (stage.gateway.work / "data.bin").write_bytes(content)
    stage.platform.say("hold on")
    turn = stage.gateway.agent.held()
    assert stage.gateway.call("send", turn, address="here", file=str(stage.gateway.work / "data.bin"))().ok
    assert wait_for_file(stage.platform, earlier) == content
    turn.end("Sent.")


def get_redacted_answer(stage, text):
    platform, earlier = stage.platform, len(stage.platform.posts)
    token = platform.env()["TELEGRAM_BOT_TOKEN"]
    platform.say("hold on")
    stage.gateway.agent.held().end(f"{text}\n\n{token}")
    assert wait_for_file(platform, earlier).decode().rstrip().endswith("[TELEGRAM_BOT_TOKEN]")


def export(stage, turns):
    earlier = len(stage.platform.posts)
    stage.platform.say("/export")
    assert wait_for_file(stage.platform, earlier).count(b"<section>") == turns


def payloads(stage):
    stage.start().converse(10)
    yield "`/export`, 10 turns", stage.cost(export, stage, 10)
    stage.ping(*[stage.place] * 990)
    yield "`/export`, 1,000 turns", stage.cost(export, stage, 1000)
    for label, size in (("4 KB", 4096), ("30 KB", 30_000), ("1 MB", 1_000_000)):
        yield f"An answer of {label}", stage.cost(get_answer, stage, answer(size))
    yield "An answer of 1 MB that holds a secret", stage.cost(get_redacted_answer, stage, answer(1_000_000))
    content = os.urandom(FILE_BYTES)
    yield "A 20 MB file, to the agent", stage.cost(receive_file, stage, content)
    yield "A 20 MB file, by `send --file`", stage.cost(send_file, stage, content)
    yield "A 20 MB file, by an agent's `send`", stage.cost(send_file_as_agent, stage, content)


def multiply(path):
    """Copy the first message and its answer, in the real schema, as if from an earlier session."""
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        for name, others in (("inbox", {"source": "'old' || n", "session": "'old'"}), ("outbox", {})):
            columns = [column[1] for column in db.execute(f"PRAGMA table_info({name})") if column[1] != "id"]
            db.execute(
                f"WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies LIMIT {STORED})"
                f" INSERT INTO {name} ({', '.join(columns)})"
                f" SELECT {', '.join(others.get(column, column) for column in columns)}"
                f" FROM (SELECT * FROM {name} LIMIT 1) CROSS JOIN copies"
            )


def store(stage):
    stage.start().ping()
    stage.gateway.wait_until_delivered()
    stage.gateway.stop()
    multiply(stage.gateway.home / "state.db")
    assert stage.gateway.query("SELECT count(*) FROM inbox") == [(STORED + 1,)]
    stage.start()
    yield "Start to first poll", duration(statistics.median(stage.restart() for _ in range(3)))
    yield "Round trip, p50", duration(percentile(stage.converse(30)[0], 50))
    yield "`tieline status`", command(stage.gateway, "status", "running", times=3)
    yield "`tieline read`", command(stage.gateway, f"read telegram:{stage.place.chat}", "ping31z", times=3)
    yield "Memory", stage.memory()


if __name__ == "__main__":
    with Stage(driver=None) as stage:
        costs = ([label, *map(duration, cost)] for label, cost in payloads(stage))
        table(["", "Time", "CPU"], costs)
    with Stage() as stage:
        table([f"With {STORED:,} stored messages and answers", ""], store(stage))
