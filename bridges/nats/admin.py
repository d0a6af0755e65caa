"""Sets up a fleet's servers: a user for each home, and the stream. No home may do either."""

import argparse
import asyncio
import json
import os
import secrets
import sys
import tempfile
from pathlib import Path
from typing import Any

from connection import connect, meaning_of
from nats.js.api import DiscardPolicy, StreamConfig
from subjects import DUPLICATE_SECONDS, HOLD_SECONDS, KEPT, NAME, STREAM, permissions_of

_ADMIN = "_admin"  # No home can have this name.
_User = dict[str, Any]


def add(path: Path, home: str) -> None:
    if not NAME.fullmatch(home):
        sys.exit("A home's name has up to 64 lower-case letters, digits and hyphens.")
    users = _users(path) if path.exists() else [_new_user(_ADMIN)]
    if any(user["user"] == home for user in users):
        sys.exit(f"{path} has {home} already. For a new password, delete its entry first.")
    users.append(_new_user(home) | {"permissions": permissions_of(home)})
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        json.dump({"authorization": {"users": users}}, file, indent=2)
    os.replace(file.name, path)
    print(f"NATS_HOME={home}\nNATS_PASSWORD={users[-1]['password']}")


async def make_stream(path: Path, replicas: int) -> None:
    password = next(user["password"] for user in _users(path) if user["user"] == _ADMIN)
    client = await connect(_ADMIN, password, lambda error: None)
    stream = StreamConfig(
        name=STREAM,
        subjects=[f"{KEPT}.*.*"],
        max_age=HOLD_SECONDS,
        duplicate_window=DUPLICATE_SECONDS,
        discard=DiscardPolicy.NEW,  # When it is full, senders keep their messages.
        num_replicas=replicas,
    )
    try:
        await client.jetstream().add_stream(stream)
    finally:
        await client.close()
    print(f"The stream {STREAM} is ready.")


def _users(path: Path) -> list[_User]:
    return list(json.loads(path.read_bytes())["authorization"]["users"])


def _new_user(name: str) -> _User:
    return {"user": name, "password": secrets.token_hex(24)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--file", type=Path, default=Path("homes.conf"), help="the users (homes.conf)")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("add", help="add a home, and print its lines for .env").add_argument("home")
    stream = commands.add_parser("stream", help="create the stream at $NATS_URL, trusting $NATS_CA_FILE")
    stream.add_argument("--replicas", type=int, default=3, help="1 for a single server (3)")
    given = parser.parse_args()
    try:
        if given.command == "add":
            add(given.file, given.home)
        else:
            asyncio.run(make_stream(given.file, given.replicas))
    except FileNotFoundError:
        sys.exit(f"There is no {given.file}. Run this where you ran `admin.py add`, or give --file.")
    except json.JSONDecodeError, KeyError:
        sys.exit(f"{given.file} is not as `admin.py add` writes it.")
    except Exception as error:
        sys.exit(str(meaning_of(error) or error) or "The server did not respond.")


if __name__ == "__main__":
    main()
