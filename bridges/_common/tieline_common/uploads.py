"""Files on their way out."""

import asyncio
import contextlib
from collections.abc import Iterator
from pathlib import Path

from tieline_common.http import MOST_BODY_BYTES, Upload
from tieline_protocol.errors import BridgeError


async def read(path: str, most_bytes: int = MOST_BODY_BYTES) -> Upload:
    """The file, or the reason why it cannot be sent."""
    import mimetypes  # Rarely needed.

    file = check(path, most_bytes)
    with _explained(file):
        content = await asyncio.to_thread(file.read_bytes)
    return Upload(file.name, content, mimetypes.guess_type(file)[0] or "application/octet-stream")


def check(path: str, most_bytes: int) -> Path:
    """For a file that another program will read."""
    with _explained(file := Path(path)):
        if file.stat().st_size > most_bytes:
            raise BridgeError("refused", f"{file.name} is over this channel's {most_bytes / 2**20:g} MB")
    return file


@contextlib.contextmanager
def _explained(file: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BridgeError("refused", f"cannot read {file.name}: {error.strerror}") from None
