"""Each driver, behind the Telegram bridge: a short turn, and an answer that streams a character at a time."""

import json

from tests.bench.figures import duration, percentile, table
from tests.bench.stage import Stage
from tests.fakes.agents.rig import fake
from tests.support.bridge_process import manifest_of
from tieline.agents import presets

DRIVERS = ["acp", "pi", "e", "cmd"]
STREAMS = [5_000, 50_000]


def stream(stage, deltas):
    """Returns the gateway's CPU seconds."""
    platform, earlier = stage.platform, len(stage.platform.posts)

    def is_whole():
        posts = [post for post in platform.posts[earlier:] if not post.silent]
        files = [content.decode() for post in posts for content in post.files.values()]
        return "".join(files or [post.text for post in posts]) == "x" * deltas

    def turn():
        platform.say(json.dumps([["flood", deltas]]))
        platform.wait_for(is_whole)

    cost = stage.cost(turn)
    edits = sum(len(post.earlier) for post in platform.posts[earlier:])
    assert edits <= cost.seconds / manifest_of("telegram")["edit_interval"], "The edits were not paced."
    return cost.cpu


def trust_folder(platform):
    platform.say("Hello")
    platform.click(platform.wait_for_post("Trust"), "Trust it")
    platform.wait_for_post("Hello")


def row(driver):
    with Stage(driver=driver) as stage:
        stage.start()
        if presets.resolve(fake(driver)).needs_trust:
            trust_folder(stage.platform)
        stage.converse(2)
        trips, cpu = stage.converse(30)
        streams = [stream(stage, deltas) for deltas in STREAMS]
        return f"`{driver}`", *map(duration, [percentile(trips, 50), cpu, *streams])


if __name__ == "__main__":
    head = ["Driver", "Round trip, p50", "CPU per message", *(f"CPU, {count:,} deltas" for count in STREAMS)]
    table(head, map(row, DRIVERS))
