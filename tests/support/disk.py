"""What a gateway must do on a full disk, however it comes to be full."""

import resource
from contextlib import contextmanager

import pytest


@contextmanager
def block_commits(gateway):
    """Make each commit of a running gateway fail, by limiting its file size to that of the present WAL."""
    if not hasattr(resource, "prlimit"):
        pytest.skip("resource.prlimit needs Linux.")
    pid, wal_size = gateway.process.pid, (gateway.home / "state.db-wal").stat().st_size
    original_limits = resource.prlimit(pid, resource.RLIMIT_FSIZE, (wal_size, resource.RLIM_INFINITY))
    yield
    resource.prlimit(pid, resource.RLIMIT_FSIZE, original_limits)


def check_that_a_full_disk_loses_nothing(gateway, chat, fill, free):
    chat.ask("before", "echo: before")
    gateway.wait_until_delivered()
    fill()
    for text in ("one", "two"):
        chat.write({"event": "message", "chat": "42", "sender": chat.OWNER, "text": text, "ack": text})
    chat.expect("cannot write its state")
    assert not {"one", "two"} & {op["ack"] for op in chat.ops("ack")}
    assert gateway.agent.prompts == ["before"]
    free()
    chat.expect("can write to its disk again")
    chat.expect("echo: one")
    chat.expect("echo: two")
    assert {"one", "two"} <= {op["ack"] for op in chat.ops("ack")}
    assert gateway.agent.prompts == ["before", "one", "two"]
    assert gateway.query("SELECT answer FROM inbox") == [("echo: before",), ("echo: one",), ("echo: two",)]
    assert gateway.query("PRAGMA integrity_check") == [("ok",)]
