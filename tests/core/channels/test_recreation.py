"""Removing a channel, `tieline.toml` or `.env` and creating it again does not bypass its review."""

import shutil

import pytest


@pytest.fixture
def pager(gateway, chat, listing):
    bridge = gateway.add_channel("pager")
    gateway.write("channels/pager/node_modules/a/index.js", "approved")
    listing.wait_for("pager", "running")
    return bridge


def test_a_channel_that_is_moved_away_and_back_in_a_later_turn_is_held(gateway, pager, listing, run_turn):
    with run_turn():
        (gateway.home / "channels/pager").rename(gateway.home / "aside")
        gateway.write("aside/node_modules/a/index.js", "changed")
        assert listing["pager"] is None
        gateway.run("channels")  # Outlasts the period in which fresh files are read again.
    with run_turn():
        (gateway.home / "aside").rename(gateway.home / "channels/pager")
    assert listing["pager"]["state"] == "unapproved"
    assert len(pager.launches) == 1


def test_a_channel_that_a_turn_hid_is_held_when_the_owner_restores_it(gateway, pager, listing, run_turn):
    with run_turn():
        (gateway.home / "channels/pager").rename(gateway.home / "channels/.pager")
        gateway.write("channels/.pager/extra.py", "changed")
    gateway.stop()
    (gateway.home / "channels/.pager").rename(gateway.home / "channels/pager")
    assert listing["pager"]["state"] == "unapproved"


def test_the_owner_removes_and_recreates_a_channel_without_review(gateway, pager, listing, run_turn):
    run_turn.finish(run_turn.start())
    (gateway.home / "channels/pager").rename(gateway.home / "aside")
    assert listing["pager"] is None
    gateway.write("aside/extra.py", "changed")
    (gateway.home / "aside").rename(gateway.home / "channels/pager")
    listing.wait_for("pager", "running")


def test_recreated_settings_are_compared_with_the_approved_ones(gateway, chat, run_turn):
    gateway.write("tieline.toml", 'approvals = "ask"\nlimits.hops = 2')
    with run_turn():
        (gateway.home / "tieline.toml").unlink()
    chat.expect("limits.hops: 2 → 12")
    gateway.restart()
    with run_turn():
        gateway.write("tieline.toml", 'approvals = "auto"')
    assert "limits.hops: 2 → 12" in chat.expect('approvals: "ask" → "auto"')["text"]
    assert gateway.call("personas_show", name="main")().data["approvals"] == "ask"


def test_a_new_folder_name_does_not_redirect_the_working_directory(gateway, chat, run_turn):
    (gateway.home / "code").mkdir()
    gateway.write("tieline.toml", 'cwd = "code"')
    with run_turn():
        gateway.write("tieline.toml", 'cwd = "code"\nfolders.code = "/"')
    assert gateway.call("personas_show", name="main")().data["cwd"] == str(gateway.home / "code")
    chat.expect('folders.code: (not set) → "/"')


def test_a_recreated_env_file_is_compared_with_the_approved_one(gateway, chat, listing, run_turn):
    gateway.write(".env", "PAGER_OWNER=7")
    gateway.add_channel("pager", owner=None, owner_env="PAGER_OWNER")
    listing.wait_for("pager", "running")
    with run_turn():
        (gateway.home / ".env").unlink()
    gateway.stop()
    gateway.write(".env", "PAGER_OWNER=666")
    assert listing["pager"]["state"] == "unapproved"
    shutil.rmtree(gateway.home / "channels/pager")
    assert listing["pager"] is None
