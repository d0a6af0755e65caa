"""Converts recorded files to reviewable text. `snapshot.write_files` is the inverse."""

import json
import sqlite3
from contextlib import closing


def format_sql_value(value):
    if value is None:
        return "NULL"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if not isinstance(value, bytes):
        return repr(value)
    if value.decode(errors="replace").isprintable() and "\ufffd" not in value.decode(errors="replace"):
        return f"CAST({format_sql_value(value.decode())} AS BLOB)"
    return f"x'{value.hex()}'"


def dump_database(path):
    """Unlike `iterdump`, this keeps the header's pragmas and writes JSON blobs as text."""
    with closing(sqlite3.connect(path)) as connection:
        lines = ["BEGIN;"]
        for name in ("application_id", "user_version"):
            lines.append(f"PRAGMA {name}={connection.execute(f'PRAGMA {name}').fetchone()[0]};")
        schema = connection.execute("SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL").fetchall()
        lines += [f"{sql};" for _, name, sql in schema if name != "sqlite_sequence"]
        tables = [name for kind, name, _ in schema if kind == "table"]
        for table in sorted(tables, key=lambda name: name == "sqlite_sequence"):
            if table == "sqlite_sequence":
                lines.append("DELETE FROM sqlite_sequence;")
            for row in connection.execute(f"SELECT * FROM {table}"):
                lines.append(f"INSERT INTO {table} VALUES ({', '.join(map(format_sql_value, row))});")
    return "\n".join([*lines, "COMMIT;", ""])


def dump_files(directory, paths):
    return {
        str(path.relative_to(directory)): (
            dump_database(path) if path.suffix == ".db" else path.read_text()
        ).split("\n")
        for path in sorted(paths)
        if path.is_file() and not path.name.endswith(("-wal", "-shm"))
    }


def format_json(value):
    return json.dumps(value, ensure_ascii=False, indent=1) + "\n"
