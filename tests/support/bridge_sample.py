"""A bridge with no platform, for tests of the kit. Each connect plays the next step of `SCRIPT`."""

import asyncio
import os

from tieline_protocol.errors import BridgeError
from tieline_protocol.events import Message, Quote
from tieline_protocol.kit import Bridge
from tieline_protocol.ops import SendResult

SECRET = os.environ["SAMPLE_TOKEN"]


class Sample(Bridge):
    def __init__(self):
        super().__init__()
        self.script = iter(os.environ["SCRIPT"].split())
        self.released = asyncio.Event()

    def explain(self, error):
        return BridgeError("rate_limited", "slow down", 3) if isinstance(error, LookupError) else None

    async def listen(self):
        match next(self.script):
            case "return":
                return
            case "crash":
                raise ExceptionGroup("tasks", [RuntimeError(f"lost {SECRET}")])
            case "auth":
                raise BridgeError("auth", f"bad {SECRET}")
        self.ready()
        await self.deliver(Message(chat="c", text="one"), Message(chat="c", text="two"))
        self.cursor.save(batches=self.cursor.get("batches", 0) + 1)
        self.emit(Message(chat="c", text=f"confirmed {self.cursor['batches']}"))
        await asyncio.Future()

    async def send(self, op):
        match op.text:
            case "timestamp":
                return SendResult(msg_id="7", sent_at=1_800_000_000)
            case "wait":
                await self.released.wait()
            case "release":
                self.released.set()
            case "print":
                print("stray", SECRET)
                os.write(1, b"from C\n")
            case "explained":
                raise LookupError
            case "crash":
                raise RuntimeError(f"lost {SECRET}")
            case "wrapped":
                raise RuntimeError from BridgeError("retry", "no route")
        return op.text

    async def find(self, op):
        return None

    async def read(self, op):
        return [Quote(sender="Pat", text="")]

    async def fetch(self, op):
        return self.download_path(op.ref)


Sample().run()
