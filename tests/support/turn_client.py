"""Runs whole turns through a gateway's puppet channel, and records what the owner was asked and told."""

import re
from typing import NamedTuple

# Patterns for a button's label. The gateway lists `allow_once` first.
ALLOW = ""
ALLOW_ALWAYS = "(?i)always|session|don't ask"
REJECT = "^(Reject|No|Decline|Cancel)"

_FINAL_STATES = ("done", "failed", "stopped", "merged")


class TurnResult(NamedTuple):
    state: str
    text: str
    """Every message but the questions and the live status."""
    questions: list[str]


class TurnClient:
    """Adds the channel `chat` to a gateway that has not started."""

    def __init__(self, gateway):
        self.gateway = gateway
        self.chat = gateway.add_channel(ready={"ops": ["turn"]}, buttons=True, can_edit=True)

    def run_turn(self, text, choice=REJECT, **fields):
        return self.finish_turn(self.start_turn(text, **fields), choice)

    def start_turn(self, text, **fields):
        """Return the message, for `finish_turn`."""
        return {"first_post": len(self.chat.posts)} | self.chat.say(text, **fields)

    def finish_turn(self, message, choice=REJECT):
        """Answer each question with the first button whose label matches `choice`, until the turn ends."""
        answered = []

        def find_open_questions():
            return [post for post in self._list_posts(message) if _is_question(post) and post not in answered]

        while self.chat.wait_for(lambda: self.get_final_state(message) or find_open_questions()):
            if state := self.get_final_state(message):
                break
            answered.append(question := find_open_questions()[0])
            labels = [option["label"] for option in question["options"]]
            self.chat.click(question, next(label for label in labels if re.search(choice, label)))
        self.gateway.wait_until_delivered()
        posts = self._list_posts(message)
        text = "\n\n".join(post["text"] for post in posts if not _is_question(post))
        return TurnResult(state, text, [post["text"] for post in posts if _is_question(post)])

    def get_final_state(self, message):
        states = (op["state"] for op in self.chat.ops("turn") if op["reply_to"] == message["msg_id"])
        return next((state for state in states if state in _FINAL_STATES), None)

    def _list_posts(self, message):
        posts = self.chat.posts[message["first_post"] :]
        return [post for post in posts if "text" in post and not post.get("status")]


def _is_question(post):
    """No turn waits for the buttons that approve a reply to a guest, or continue after a crash."""
    return bool(post.get("options")) and post["options"][0]["label"] not in ("Send", "Continue")
