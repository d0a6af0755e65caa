"""What the fake agents share. Each is a script on the standard library alone.

A prompt whose last line is a JSON list of steps, such as [["say", "hi"], ["hang"]], is played by
calling the actor's methods. Any other prompt is echoed. The folder $STAGE holds the histories,
all that the agent received (heard.jsonl), and its quirks (quirks.json).
"""

import itertools
import json
import os
import queue
import sys
import threading
from pathlib import Path

STAGE = Path(os.environ["STAGE"])
_writing = threading.Lock()
_numbers = itertools.count()
_replies = {}


class Failure(Exception):
    pass


def quirk(name, default=None):
    path = STAGE / "quirks.json"
    return json.loads(path.read_text()).get(name, default) if path.exists() else default


def send(**message):
    with _writing:
        print(json.dumps(message), flush=True)


def request(make):
    """Send `make(number)`, and wait for what is passed to `reply` under that number."""
    number = next(_numbers)
    replies = _replies[str(number)] = queue.SimpleQueue()
    send(**make(number))
    return replies.get()


def reply(number, answer):
    _replies.pop(str(number)).put(answer)


def new_history():
    return STAGE / f"{os.urandom(6).hex()}.history"


def in_background(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


def serve(receive):
    for line in sys.stdin.buffer:
        with (STAGE / "heard.jsonl").open("ab") as heard:
            heard.write(line)
        receive(json.loads(line))
    with _writing:
        os._exit(0)


class Actor:
    def __init__(self, history):
        self.history = history
        self.stopped = threading.Event()
        self.steering = queue.SimpleQueue()

    def play(self, prompt):
        last_line = prompt.rstrip().rpartition("\n")[2]
        for name, *arguments in json.loads(last_line) if last_line.startswith("[[") else [["say", prompt]]:
            if not self.stopped.is_set():
                getattr(self, name)(*arguments)

    def remember(self, text):
        self.history.write_text(text)

    def recall(self):
        self.say(self.history.read_text() if self.history.exists() else "")

    def env(self, name):
        self.say(os.environ.get(name, "unset"))

    def flood(self, count):
        for _ in range(count):
            self.say("x")

    def junk(self):
        with _writing:
            print("Not JSON\n[1]\n{}", flush=True)

    def hang(self):
        self.stopped.wait()

    def ignore_everything(self):
        threading.Event().wait()

    def await_steering(self):
        self.say(self.steering.get())

    def fail(self, reason):
        raise Failure(reason)

    def die(self, last_words):
        print(last_words, file=sys.stderr, flush=True)
        os._exit(3)
