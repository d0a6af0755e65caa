"""The subjects of a fleet, and what each home may do with them.

A subject ends in `.TO.FROM`, and the server lets a home publish only where FROM is its own name.
That is all the proof there is of who sent a message.
"""

import re

STREAM = "TIELINE"
KEPT, LIVE = "tieline.mail", "tieline.live"
"""The stream holds the first kind. The second reaches only a home that is connected."""
HOLD_SECONDS = 7 * 24 * 3600
DUPLICATE_SECONDS = 600
NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,63}")


def inbox_of(home: str) -> str:
    return f"_INBOX.{home}"


def sender_on(subject: str, kind: str, home: str) -> str | None:
    """None unless the subject is addressed to `home`: another home's consumer can deliver anywhere."""
    sender = subject.removeprefix(f"{kind}.{home}.")
    return sender if sender != subject and NAME.fullmatch(sender) else None


def permissions_of(home: str) -> dict[str, list[str]]:
    return {
        "publish": [
            f"{KEPT}.*.{home}",
            f"{LIVE}.*.{home}",
            # The server holds the consumer's filter to the end of this subject.
            f"$JS.API.CONSUMER.CREATE.{STREAM}.{home}.{KEPT}.{home}.*",
            f"$JS.ACK.{STREAM}.{home}.>",
        ],
        "subscribe": [f"{LIVE}.{home}.*", f"{inbox_of(home)}.>"],
    }
