"""The tables of `state.db`, and how to open it.

Each entry of MIGRATIONS takes the file from one format version to the next. Released ones never change.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

from tieline.errors import Problem

APPLICATION_ID = 0x7469656C  # "tiel"
_CHECKED_IN_FULL = 4 << 20  # Bytes. A larger file would slow the start, so its damage shows when it is met.
_OBSTACLES = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_CANTOPEN,
)
# Without cache spills or temporary files only COMMIT touches the disk, so only COMMIT can find it full.
# A short log is soon written over, and syncing a file that has not grown takes less time.
_PRAGMAS = """
    PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA journal_size_limit=8000000;
    PRAGMA cache_spill=OFF; PRAGMA temp_store=MEMORY; PRAGMA wal_autocheckpoint=256
"""

MIGRATIONS = [
    """
    CREATE TABLE conversations (
        id INTEGER PRIMARY KEY AUTOINCREMENT, channel TEXT NOT NULL, chat TEXT NOT NULL,
        thread TEXT NOT NULL, scope TEXT NOT NULL, memory BLOB NOT NULL,
        UNIQUE (channel, chat, thread, scope));

    CREATE TABLE sessions (
        id TEXT NOT NULL, agent TEXT NOT NULL, cwd TEXT NOT NULL, persona TEXT NOT NULL,
        conversation INTEGER NOT NULL, title TEXT NOT NULL, began_at REAL NOT NULL, usage BLOB,
        UNIQUE (id, agent));
    CREATE INDEX sessions_by_conversation ON sessions (conversation);
    -- Only its conversation knows that a session served guests.
    CREATE TRIGGER sessions_end AFTER DELETE ON conversations
        BEGIN DELETE FROM sessions WHERE conversation=old.id; END;

    CREATE TABLE inbox (
        id INTEGER PRIMARY KEY AUTOINCREMENT, conversation INTEGER NOT NULL, source TEXT UNIQUE,
        request BLOB NOT NULL, received_at REAL NOT NULL, state TEXT NOT NULL,
        tries INTEGER NOT NULL DEFAULT 0, acted INTEGER NOT NULL DEFAULT 0, session TEXT, answer TEXT,
        stop_wanted INTEGER NOT NULL DEFAULT 0);
    CREATE INDEX inbox_by_conversation ON inbox (conversation);
    CREATE INDEX inbox_by_session ON inbox (session) WHERE session IS NOT NULL;
    CREATE INDEX inbox_open ON inbox (id) WHERE state IN ('waiting', 'running');

    CREATE TABLE outbox (
        id INTEGER PRIMARY KEY AUTOINCREMENT, post TEXT NOT NULL, position TEXT NOT NULL,
        channel TEXT NOT NULL, chat TEXT NOT NULL, thread TEXT NOT NULL, content BLOB NOT NULL,
        created_at REAL NOT NULL, state TEXT NOT NULL, doubt_since REAL, doubts INTEGER NOT NULL DEFAULT 0,
        msg_id TEXT, error TEXT, publish_id TEXT);
    CREATE INDEX outbox_open ON outbox (id) WHERE state != 'delivered';
    CREATE INDEX outbox_published ON outbox (publish_id) WHERE publish_id IS NOT NULL;

    CREATE TABLE offers (
        token TEXT PRIMARY KEY, place TEXT NOT NULL, latest INTEGER NOT NULL, offer BLOB NOT NULL,
        created_at REAL NOT NULL, conversation INTEGER NOT NULL, lasting INTEGER NOT NULL);
    CREATE INDEX offers_by_place ON offers (place);

    CREATE TABLE posts (
        id INTEGER PRIMARY KEY AUTOINCREMENT, room TEXT NOT NULL, thread INTEGER,
        sender TEXT NOT NULL, text TEXT NOT NULL, tags TEXT NOT NULL, created_at REAL NOT NULL);
    CREATE INDEX posts_by_room ON posts (room, id);
    CREATE INDEX posts_by_thread ON posts (thread, created_at) WHERE thread IS NOT NULL;

    CREATE TABLE facts (
        topic TEXT NOT NULL, name TEXT NOT NULL, value BLOB NOT NULL, created_at REAL NOT NULL,
        PRIMARY KEY (topic, name)) WITHOUT ROWID;
    """,
]


def open_to_write(path: Path) -> sqlite3.Connection:
    try:
        if not path.exists():
            path.touch(mode=0o600)
        version = _version(path)
        connection = sqlite3.connect(path, isolation_level=None)
        connection.executescript(_PRAGMAS)
        _migrate(connection, version)
    except (sqlite3.DatabaseError, OSError) as error:
        raise Problem(f"{explain(path, error)} The file was not changed.") from None
    return connection


def is_damage(error: Exception) -> bool:
    """Bytes that SQLite or we cannot make sense of."""
    is_undecodable = isinstance(error, sqlite3.OperationalError) and _code(error) is None
    return type(error) is sqlite3.DatabaseError or is_undecodable or isinstance(error, ValueError)


def is_obstacle(error: Exception) -> bool:
    """Something around the file, which may itself be sound."""
    return _code(error) in _OBSTACLES


def explain(path: Path, error: Exception) -> str:
    if is_damage(error):
        return f"{path} cannot be read: {error}. Restore it from a backup, or move it away to start afresh."
    return (
        f"{path} cannot be used: {getattr(error, 'strerror', error)}. Check that its disk has room, "
        "that you may write to it, and that no other program has locked it."
    )


def _code(error: Exception) -> int | None:
    code = getattr(error, "sqlite_errorcode", None)
    return code and code & 0xFF


def _migrate(connection: sqlite3.Connection, version: int) -> None:
    for number, script in enumerate(MIGRATIONS[version:], version + 1):
        connection.executescript(
            f"BEGIN; {script}; PRAGMA application_id={APPLICATION_ID}; PRAGMA user_version={number}; COMMIT"
        )


def _version(path: Path) -> int:
    """Look without writing, so that a file we cannot use stays as it is."""
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
        (tables,) = connection.execute("SELECT count(*) FROM sqlite_master").fetchone()
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if tables and application != APPLICATION_ID:
            raise sqlite3.DatabaseError("it belongs to another program")
        if version > len(MIGRATIONS):
            raise Problem(
                f"{path} has format {version}, from a newer tieline; this one reads up to {len(MIGRATIONS)}. "
                "Upgrade tieline. The file was not changed."
            )
        is_small = path.stat().st_size <= _CHECKED_IN_FULL
        if is_small and connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise sqlite3.DatabaseError("some of its pages are damaged")
    return int(version)
