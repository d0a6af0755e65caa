"""A bridge's place in its platform's history, kept across restarts."""

import json
import os
from pathlib import Path
from typing import Any


class Cursor(dict[str, Any]):
    """A JSON object that `save` writes whole or not at all. It is empty on the first start."""

    def __init__(self, path: Path) -> None:
        super().__init__(json.loads(path.read_bytes()) if path.exists() else {})
        self._path = path

    def save(self, **changes: Any) -> None:
        self.update(changes)
        draft = self._path.with_suffix(".new")
        with draft.open("w") as file:
            json.dump(self, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._path)
