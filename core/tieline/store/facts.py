"""Small things worth remembering, by topic and name."""

import time

from msgspec import json

from tieline.store.database import Database


class Facts[T]:
    def __init__(self, db: Database, topic: str, kind: type[T]) -> None:
        self._db, self._topic, self._kind = db, topic, kind

    def get(self, name: str) -> T | None:
        row = self._db.read("SELECT value FROM facts WHERE topic=? AND name=?", self._topic, name).fetchone()
        return self._db.decode(row[0], self._kind) if row else None

    def all(self) -> dict[str, T]:
        rows = self._db.read("SELECT name, value FROM facts WHERE topic=?", self._topic)
        return {name: self._db.decode(value, self._kind) for name, value in rows}

    def put(self, name: str, value: T) -> None:
        self._db.write(
            "REPLACE INTO facts VALUES (?,?,?,?)", self._topic, name, json.encode(value), time.time()
        )

    def remove(self, name: str) -> None:
        self._db.write("DELETE FROM facts WHERE topic=? AND name=?", self._topic, name)
