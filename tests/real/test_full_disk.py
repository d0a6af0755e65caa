"""The home on a small file system of its own, filled to the last byte."""

import contextlib
import subprocess

import pytest

from tests.support.disk import check_that_a_full_disk_loses_nothing


@pytest.fixture
def filler(gateway):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", gateway.home]).returncode:
        pytest.skip("Mounting a tmpfs needs root on Linux.")
    yield gateway.home / "filler"
    if gateway.process:
        gateway.kill()
    subprocess.run(["umount", "--lazy", gateway.home], check=True)


def fill(filler):
    with contextlib.suppress(OSError):
        filler.write_bytes(bytes(8 << 20))


def test_a_full_disk_stops_the_acks_says_so_and_recovers(gateway, filler):
    chat = gateway.add_channel()
    gateway.start()
    check_that_a_full_disk_loses_nothing(gateway, chat, lambda: fill(filler), filler.unlink)


def test_a_stop_and_a_start_on_a_full_disk_are_clean_and_blame_the_disk(gateway, filler):
    chat = gateway.add_channel()
    gateway.start()
    chat.ask("before", "echo: before")
    gateway.wait_until_delivered()
    fill(filler)
    message = {"chat": "42", "sender": chat.OWNER, "text": "during", "msg_id": "again"}
    chat.write({"event": "message", **message})
    chat.expect("cannot write its state")
    assert gateway.stop() == 0
    filler.unlink()
    gateway.start()
    chat.say(**message)
    chat.expect("echo: during")
    gateway.stop()

    fill(filler)
    result = gateway.run("run", check=False)
    assert result.returncode == 1 and "its disk has room" in result.stderr
    assert "move it away" not in result.stderr
