"""JSON lines over an asyncio stream."""

import asyncio
from collections.abc import AsyncIterator

from tieline_protocol.framing import Decoder, Json, Junk

_LINES_PER_SLICE = 128
_READ_BYTES = 1 << 16


def read_modestly(transport: asyncio.BaseTransport) -> None:
    """asyncio allots 256 KiB to each read. That size is mapped and unmapped every time, and this is not."""
    transport.max_size = _READ_BYTES  # type: ignore[attr-defined]


async def read_lines(reader: asyncio.StreamReader) -> AsyncIterator[Json | Junk]:
    """Yield each line until the stream ends or breaks."""
    decoder, count = Decoder(), 0
    while True:
        try:
            data = await reader.read(_READ_BYTES)
        except ConnectionError:
            data = b""
        for line in decoder.feed(data or b"\n"):
            yield line
            count += 1
            if count % _LINES_PER_SLICE == 0:
                await asyncio.sleep(0)  # A flood must leave time for everyone else.
        if not data:
            return
