"""A tieline bridge. Its platform is two text files: replace `fetch` and `post` with yours."""

import json
import os
import queue
import sys
import threading
import time
from pathlib import Path
from typing import Any

Json = dict[str, Any]

DATA = Path(os.environ["TIELINE_CHANNEL_DATA"])
CURSOR = DATA / "cursor"


def fetch(after: str) -> list[Json]:
    """The messages that follow the one whose `msg_id` is `after`, oldest first."""
    (DATA / "in.txt").touch()
    *lines, _unfinished = (DATA / "in.txt").read_text(encoding="utf-8", errors="replace").split("\n")
    return [
        {"chat": "main", "sender": "me", "text": line, "msg_id": str(number)}
        for number, line in enumerate(lines, 1)
        if number > int(after or 0)
    ]


def post(chat: str, text: str) -> str:
    """Send a message, and return its id."""
    with (DATA / "out.txt").open("a", encoding="utf-8") as file:
        print(text, file=file)
        return str(file.tell())


# The rest speaks the protocol.

acks: queue.SimpleQueue[str] = queue.SimpleQueue()
writing = threading.Lock()


def emit(line: Json) -> None:
    with writing:
        print(json.dumps(line), flush=True)


def listen() -> None:
    while True:
        try:
            messages = fetch(CURSOR.read_text() if CURSOR.exists() else "")
        except Exception as error:
            emit({"event": "health", "state": "reconnecting", "detail": repr(error)})
            time.sleep(5)
            continue
        emit({"event": "health", "state": "running"})
        for message in messages:
            emit({"event": "message", "ack": message["msg_id"], **message})
            # The cursor moves only once tieline has the message on disk.
            (DATA / "cursor.new").write_text(str(acks.get()))
            (DATA / "cursor.new").replace(CURSOR)
        time.sleep(0.5)


def perform(op: Json) -> Json:
    if op["op"] != "send":
        return {"ok": False, "kind": "unsupported", "error": f"this channel cannot do {op['op']}"}
    try:
        return {"ok": True, "msg_id": post(op["chat"], op["text"])}
    except Exception as error:
        return {"ok": False, "kind": "unknown", "error": repr(error)}


emit({"event": "ready"})
threading.Thread(target=listen, daemon=True).start()
for line in sys.stdin.buffer:
    request = json.loads(line)
    if request["op"] == "ack":
        acks.put(request["ack"])
    else:
        emit({"id": request["id"], **perform(request)})
os._exit(0)  # The other thread may be deep in a long poll.
