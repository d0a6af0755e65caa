import asyncio
import sqlite3
from contextlib import closing

import pytest

from tieline.errors import Problem
from tieline.store import schema
from tieline.store.database import Database
from tieline.store.facts import Facts


async def test_the_writes_of_one_step_are_visible_at_once_and_share_a_commit(tmp_path):
    connection = schema.open_to_write(tmp_path / "state.db")
    statements = []
    connection.set_trace_callback(statements.append)
    with closing(Database(connection)) as db, closing(sqlite3.connect(tmp_path / "state.db")) as reader:
        facts = Facts(db, "test", int)

        async def write(number):
            facts.put(str(number), number)
            assert facts.get(str(number)) == number
            assert reader.execute("SELECT count(*) FROM facts").fetchone() == (0,)
            await db.flush()
            assert reader.execute("SELECT count(*) FROM facts").fetchone() == (50,)

        await asyncio.gather(*map(write, range(50)))
        assert statements.count("COMMIT") == 1
        assert db.read("PRAGMA synchronous").fetchone() == (2,)


def make_newer(path):
    with closing(schema.open_to_write(path)) as connection:
        connection.execute("PRAGMA user_version=99")


def make_foreign(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE recipes (name)")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (make_newer, "newer tieline"),
        (make_foreign, "another program"),
        (lambda path: path.write_bytes(b"junk" * 2000), "not a database"),
    ],
)
def test_a_file_that_we_cannot_use_is_refused_and_left_untouched(gateway, make, cause):
    make(path := gateway.home / "state.db")
    before = path.read_bytes()
    result = gateway.run("run", check=False)
    assert result.returncode == 1 and cause in result.stderr and "Traceback" not in result.stderr
    assert path.read_bytes() == before


async def test_a_write_that_the_file_refuses_is_never_taken_for_durable(tmp_path):
    connection = schema.open_to_write(tmp_path / "state.db")
    connection.execute("PRAGMA max_page_count=1")  # No more than it has: SQLite undoes the whole transaction.
    with closing(Database(connection)) as db:
        facts, acknowledged = Facts(db, "test", str), []
        facts.put("small", "")
        db.when_durable(lambda: acknowledged.append("small"))
        with pytest.raises(Problem, match="full"):
            facts.put("large", "x" * 100_000)
        facts.put("later", "")
    assert acknowledged == []
