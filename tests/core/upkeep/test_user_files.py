"""A home that also holds the user's files: tieline deletes, overwrites and restricts only its own."""

import logging
import os
import time
from pathlib import Path

from tests.support.gateway import eventually
from tieline import logs
from tieline.addresses import Place
from tieline.home import Home
from tieline.store.inbox import Request
from tieline.upkeep.pruning import Pruner

DAY_SECONDS = 86400
USER_FILES = [
    "logs/nginx/access.log",
    "logs/app.log",
    "logs/channel-sales.log",
    "logs/gateway.log.1",
    "uploads/avatar.png",
    "uploads/2024/01/invoice.pdf",
    "uploads/20240101120000000000/scan.pdf",
    "uploads/0123456789abcdef0123/large.png",
    "uploads/0123456789abcdef0123/small.png",
    "downloads/film.mkv",
    "downloads/chat/notes.txt",
    "downloads/music/0123456789ab/song.mp3",
    "workspaces/1/thesis.tex",
    "workspaces/2024/taxes.ods",
    "received/letter.pdf",
    "data/sales.csv",
    "adapters/hdmi.txt",
]


def run_pruning_passes(gateway, *day_offsets):
    for day_offset in day_offsets:
        gateway.set_clock(day_offset * DAY_SECONDS)
        pruned_after = time.time() + (day_offset - 0.5) * DAY_SECONDS
        query = f"SELECT 1 FROM facts WHERE topic='pruned' AND CAST(value AS REAL) > {pruned_after}"
        eventually(lambda query=query: gateway.query(query))


def test_pruning_deletes_only_what_tieline_created_and_logs_it(gateway, agent, tmp_path):
    for name in USER_FILES:
        gateway.write(name, "2024-01-01 12:00:00 the user's\n")
    (outside := tmp_path / "outside").mkdir()
    (outside / "photo.jpg").touch()
    links = [gateway.home / "uploads" / ("a" * 20), gateway.home / "downloads/chat" / ("a" * 12)]
    for link in links:
        link.symlink_to(outside)
    gateway.set_clock(0)
    chat = gateway.add_channel(ready={"ops": ["fetch", "send_file"]})
    chat.respond = lambda op: {"ok": True, "path": "fetched.txt"} if op["op"] == "fetch" else None
    gateway.start()
    downloads = ["downloads/chat/attached.txt", "downloads/chat/fetched.txt"]
    downloads += ["downloads/chat/0123456789ab/by-the-kit.txt", f"uploads/{'b' * 20}/answer.md"]
    for name in downloads:
        gateway.write(name, "tieline's")
    files = [{"name": "a.txt", "path": "attached.txt"}, {"name": "b.txt", "ref": "b"}]
    chat.ask("look", "echo", files=files)
    gateway.wait_until_delivered()

    run_pruning_passes(gateway, 40, 41)

    assert [name for name in USER_FILES if not (gateway.home / name).exists()] == []
    assert all(link.is_symlink() for link in links) and (outside / "photo.jpg").exists()
    for name in downloads:
        assert not (gateway.home / name).exists()
        assert f"pruned '{gateway.home / name}'" in gateway.output
    assert not (gateway.home / downloads[-1]).parent.exists()
    assert not gateway.query("SELECT 1 FROM facts WHERE topic='downloaded files'")


def test_uploads_on_another_disk_are_pruned_through_the_link(gateway, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    (disk / "backup.tar").touch()
    (gateway.home / "uploads").symlink_to(disk)
    gateway.set_clock(0)
    chat = gateway.add_channel(ready={"ops": ["send_file"]})
    gateway.start()
    chat.sync()
    (report := gateway.work / "report.txt").write_text("report")
    assert gateway.call("send", address="@owner", file=str(report))().ok
    upload = Path(chat.expect("report.txt")["path"])
    run_pruning_passes(gateway, 40, 41)
    assert (disk / "backup.tar").exists() and not upload.exists()


async def test_a_directory_that_predates_the_run_with_its_number_is_kept(idle):
    conversation = idle.directory.open(Place("crew", "main", "run"))
    (thesis := idle.home.workspaces / conversation.key / "thesis.tex").parent.mkdir(parents=True)
    thesis.touch()
    os.utime(thesis, (time.time() - DAY_SECONDS,) * 2)
    conversation.finish(idle.directory.submit(conversation, Request(text="run")), "done")
    for day_offset in (31, 32):
        await Pruner(idle.services).prune(time.time() + day_offset * DAY_SECONDS)
    assert not idle.services.db.read("SELECT 1 FROM conversations") and thesis.exists()


def test_rotation_keeps_the_users_log_and_bounds_its_own(tmp_path):
    (home := Home(tmp_path)).create()
    logs.channel_log_path(home, "chat").write_text("the user's line\n")
    logger = logs.channel_log(home, "chat")
    for _ in range(12):
        logger.log(logging.WARNING, "x" * 1_000_000)
    logger.handlers[0].close()
    assert len(paths := list(home.logs.iterdir())) == 3
    assert sum(path.read_text().startswith("the user's line") for path in paths) == 1


def test_a_shared_directory_keeps_its_mode_and_tielines_files_in_it_are_private(gateway):
    gateway.write("uploads/avatar.png", "")
    gateway.home.chmod(0o755)
    chat = gateway.add_channel(ready={"ops": ["send_file"]})
    gateway.start()
    chat.ask("hello", "echo")
    chat.say("/export")
    export = Path(chat.expect("transcript.html")["path"])
    assert gateway.home.stat().st_mode & 0o777 == 0o755
    names = ("state.db", "state.db-wal", "logs/gateway.log", "data/chat", "downloads/chat", "workspaces")
    for path in (export.parent, *(gateway.home / name for name in names)):
        assert not path.stat().st_mode & 0o077, path


def test_a_dedicated_home_is_made_private_and_a_world_writable_one_is_refused(gateway):
    gateway.write("tieline.toml", "")
    gateway.home.chmod(0o777)
    gateway.run("status", check=False)
    assert gateway.home.stat().st_mode & 0o777 == 0o700
    gateway.home.chmod(0o777)
    assert "any user can write to it" in gateway.run("run", check=False).stderr
    assert gateway.home.stat().st_mode & 0o777 == 0o777
