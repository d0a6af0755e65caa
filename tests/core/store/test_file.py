"""A whole gateway on a `state.db` that is damaged or cannot grow."""

import resource
import sqlite3
from contextlib import closing

import pytest

from tests.support.disk import check_that_a_full_disk_loses_nothing
from tests.support.puppets import PATIENCE


def wipe_first_page_of(gateway, name):
    ((page,),) = gateway.query(f"SELECT rootpage FROM sqlite_master WHERE name='{name}'")
    with (gateway.home / "state.db").open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)


def execute(gateway, sql):
    with closing(sqlite3.connect(gateway.home / "state.db", isolation_level=None)) as db:
        db.execute(sql)


def test_a_damaged_page_is_refused_at_the_start_and_left_untouched(gateway, chat):
    gateway.stop()
    wipe_first_page_of(gateway, "posts")
    before = (gateway.home / "state.db").read_bytes()
    result = gateway.run("run", check=False)
    assert result.returncode == 1 and "Restore it from a backup" in result.stderr
    assert (gateway.home / "state.db").read_bytes() == before


@pytest.mark.parametrize("damage", ["page", "value"])
def test_damage_met_in_mid_run_stops_the_gateway_and_acknowledges_nothing(gateway, chat, damage):
    chat.sync()
    gateway.stop()
    if damage == "page":
        execute(gateway, "INSERT INTO facts VALUES ('past the check at the start', '', zeroblob(5e6), 0)")
        wipe_first_page_of(gateway, "inbox_by_conversation")
    else:
        execute(gateway, "UPDATE conversations SET memory=x'00ff'")
    gateway.start()
    chat.write({"event": "message", "chat": "42", "sender": chat.OWNER, "text": "hi", "ack": "never"})
    assert gateway.process.wait(PATIENCE) == 1
    assert "tieline has stopped" in gateway.output and "Restore it from a backup" in gateway.output
    assert {"op": "ack", "ack": "never"} not in chat.heard


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="Only Linux can limit another process.")
def test_a_disk_that_takes_no_more_stops_the_acks_says_so_and_recovers(gateway, plain_chat):
    def limit(size):
        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    check_that_a_full_disk_loses_nothing(
        gateway,
        plain_chat,
        fill=lambda: limit((gateway.home / "state.db-wal").stat().st_size),
        free=lambda: limit(resource.RLIM_INFINITY),
    )


@pytest.mark.parametrize("command", [["run"], ["chat"], ["read", "chat:42"]])
def test_a_damaged_value_ends_any_command_with_the_cause(gateway, chat, command):
    chat.sync()
    gateway.stop()
    execute(gateway, "UPDATE inbox SET request=x'00ff', state='waiting'")
    result = gateway.run(*command, check=False)
    assert result.returncode == 1 and "Restore it from a backup" in result.stderr
    assert "Traceback" not in result.stderr
