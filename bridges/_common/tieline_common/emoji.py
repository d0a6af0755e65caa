"""The reactions that a bridge makes, and the one that it listens for."""

MARKS = {"seen": "👀", "done": "✅", "failed": "❌"}
MARK_NAMES = {"seen": "eyes", "done": "white_check_mark", "failed": "x"}
STOP_SIGN_NAMES = ("octagonal_sign", "stop_sign")
