"""Homes that list each other."""

import json
import uuid


def table(name, at, **grant):
    lines = (f"{key} = {json.dumps(value)}" for key, value in {"at": str(at), **grant}.items())
    return "\n".join([f"[projects.{name}]", *lines, ""])


def neighbours(near, far, settings="", back=None, **grant):
    """Start both. `near` knows `far` as gpu, and `far` knows `near` as laptop, to which it grants `grant`."""
    near.write("tieline.toml", settings + table("gpu", far.home, **back or {}))
    far.write("tieline.toml", table("laptop", near.home, **grant))
    near.start(), far.start()


class Correspondent:
    """Plays the home `gpu`, letter by letter, on a puppet bridge."""

    def __init__(self, gateway, settings="", **grant):
        self.bridge = gateway.add_channel("wire")
        gateway.write("tieline.toml", settings + table("gpu", "wire:gpu", **grant))

    def write(self, kind, sender="gpu", **fields):
        letter = {"kind": kind, "id": uuid.uuid4().hex} | fields
        self.bridge.say(json.dumps(letter), chat="gpu", sender=sender)
        return letter["id"]

    def letters(self, **fields):
        letters = (json.loads(post["text"]) for post in self.bridge.posts)
        return [letter for letter in letters if fields.items() <= letter.items()]

    def expect(self, **fields):
        return self.bridge.wait_for(lambda: self.letters(**fields))[0]

    def answer_to(self, kind, **fields):
        return {"state": "done", "text": ""} | self.expect(kind="answer", reply_to=self.write(kind, **fields))
