"""Removes what is settled and older than `limits.keep_days`, in batches too small to delay a message.

Age is counted up to the previous pass, so a clock that is wrong for a few hours removes nothing early.
"""

import asyncio
import logging
import os

from msgspec import Struct

from tieline import logs
from tieline.channels.folder import CREW
from tieline.conversations.conversation import GUESTS
from tieline.conversations.services import Services
from tieline.store.facts import Facts
from tieline.upkeep import owned_files
from tieline_protocol.events import File

log = logging.getLogger(__name__)

_PASS_SECONDS = 6 * 3600
_BATCH = 200
_PAUSE_SECONDS = 0.005

# Which rows go, with ?1 as the cutoff. The owner's conversations stay, with their sessions and choices.
_OLD_ROWS = {
    "inbox": "received_at < ?1 AND state NOT IN ('waiting', 'running')",
    "outbox": "created_at < ?1 AND state = 'delivered'",
    "offers": "created_at < ?1 AND NOT lasting",
    "posts": """created_at < ?1 AND NOT EXISTS (SELECT 1 FROM posts AS reply
        WHERE reply.thread = coalesce(posts.thread, posts.id) AND reply.created_at >= ?1)""",
    "conversations": f"""(scope = '{GUESTS}' OR (channel = '{CREW}' AND thread != ''))
        AND NOT EXISTS (SELECT 1 FROM inbox WHERE conversation = conversations.id)
        AND id NOT IN (SELECT conversation FROM offers)""",
}
# Any other topic of `facts` is kept for ever.
_OLD_FACTS = {
    "sent": "NOT EXISTS (SELECT 1 FROM outbox WHERE publish_id = name)",
    "has written to": "1",
    "owes a report": "1",
}


class _RequestFiles(Struct):
    files: list[File] = []


class Pruner:
    def __init__(self, services: Services) -> None:
        self._services, self._db = services, services.db
        self._passes = Facts(services.db, "pruned", float)
        self._workspaces = Facts(services.db, "created workspaces", bool)
        self._last: float | None = None

    def is_due(self, now: float) -> bool:
        return abs(now - self._last_pass(now)) >= _PASS_SECONDS

    async def prune(self, now: float) -> None:
        cutoff = min(now, self._last_pass(now)) - self._services.config.settings.limits.keep_days * 86400
        self._last = now
        await self._identify_workspaces()
        for table, condition in _OLD_ROWS.items():
            if row_count := await self._prune_table(table, condition, cutoff):
                log.info("pruned %d rows of the table %s", row_count, table)
        for topic, condition in _OLD_FACTS.items():
            await self._prune_facts(topic, condition, cutoff)
        await self._prune_files(cutoff)
        await self._prune_workspaces(cutoff)
        self._passes.put("at", now)

    async def _prune_files(self, cutoff: float) -> None:
        home, downloads = self._services.config.home, self._services.channels.downloads
        recorded = list(downloads.all())
        await asyncio.to_thread(owned_files.prune_files, home, recorded, cutoff, self._files_in_use())
        for name in recorded:
            if not os.path.lexists(home.downloads / name):
                downloads.remove(name)

    async def _identify_workspaces(self) -> None:
        """Record which workspaces tieline created, while the inbox still has each one's first request."""
        directory, identified = self._services.config.home.workspaces, self._workspaces.all()
        for name in {path.name for path in directory.glob("[0-9]*")} - identified.keys():
            ((first_request_at,),) = self._db.read(
                "SELECT min(received_at) FROM inbox JOIN conversations ON conversations.id = conversation"
                " WHERE conversation = ?1 AND CAST(conversation AS TEXT) = ?1"
                " AND channel = ?2 AND thread != ''",
                *(name, CREW),
            )
            if first_request_at is not None:
                is_own = await asyncio.to_thread(owned_files.is_newer, directory / name, first_request_at)
                self._workspaces.put(name, is_own)

    async def _prune_workspaces(self, cutoff: float) -> None:
        for name, is_own in self._workspaces.all().items():
            if not self._db.read("SELECT 1 FROM conversations WHERE id=?", name):
                workspace = self._services.config.home.workspaces / name
                if is_own:
                    await asyncio.to_thread(owned_files.prune_workspace, workspace, cutoff)
                if not (is_own and workspace.exists()):
                    self._workspaces.remove(name)

    def _record_downloads(self, cutoff: float, after: int, last: int) -> None:
        """Record the attachments of the inbox rows in (`after`, `last`] that are about to be deleted."""
        rows = self._db.read(
            "SELECT channel, request FROM inbox JOIN conversations ON conversations.id = conversation"
            f" WHERE inbox.id > ?2 AND inbox.id <= ?3 AND {_OLD_ROWS['inbox']}",
            *(cutoff, after, last),
        )
        for channel, request in rows:
            for file in self._db.decode(request, _RequestFiles).files:
                self._services.channels.record_download(channel, file.path)

    def _last_pass(self, now: float) -> float:
        if self._last is None:
            first = self._db.read("SELECT received_at FROM inbox ORDER BY id LIMIT 1").fetchone()
            self._last = self._passes.get("at") or (float(first[0]) if first else now)
        return self._last

    async def _prune_table(self, table: str, condition: str, cutoff: float) -> int:
        batch = (
            f"SELECT max(n) FROM (SELECT rowid AS n FROM {table} WHERE rowid > ? ORDER BY n LIMIT {_BATCH})"
        )
        after = row_count = 0
        while last := self._db.read(batch, after)[0][0]:
            delete = f"DELETE FROM {table} WHERE rowid > ?2 AND rowid <= ?3 AND {condition}"
            if table == "inbox":
                self._record_downloads(cutoff, after, last)
            row_count += await self._delete(delete, cutoff, after, last)
            after = last
        return row_count

    async def _prune_facts(self, topic: str, condition: str, cutoff: float) -> None:
        batch = f"SELECT name FROM facts WHERE topic = ?1 AND created_at < ?2 AND {condition} LIMIT {_BATCH}"
        while await self._delete(f"DELETE FROM facts WHERE topic = ?1 AND name IN ({batch})", topic, cutoff):
            pass

    async def _delete(self, sql: str, *values: object) -> int:
        deleted = self._db.write(sql, *values).rowcount
        await self._db.flush()
        await asyncio.sleep(_PAUSE_SECONDS)
        return deleted

    def _files_in_use(self) -> set[str]:
        services, home = self._services, self._services.config.home
        requests = [(item.conversation, item.request) for item in services.inbox.unfinished()]
        paths = [parcel.content.fields.get("path") for parcel in services.outbox.parcels.undelivered()]
        for conversation, option in services.offers.options():
            requests += [(conversation, request) for request in option.requests]
            paths.append(option.file)
        for conversation, request in requests:
            if request.files and (record := services.records.get(conversation)):
                inbox = home.downloads / record.place.channel
                paths += [inbox / file.path for file in request.files if file.path and "\0" not in file.path]
        paths += [logs.channel_log_path(home, channel.name) for channel in services.channels]
        return {os.path.realpath(path) for path in [*paths, home.logs / logs.GATEWAY_LOG] if path}
