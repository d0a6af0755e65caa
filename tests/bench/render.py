"""Render plus split beside telegramify-markdown's `convert`, which does not split, and growth up to 1 MB."""

import time
from functools import partial

from telegramify_markdown import convert

from tests.bench.figures import duration, table
from tests.bench.samples import SECTION, answer, repeated
from tests.support.bridge_process import BRIDGES, manifest_of
from tieline.render import Profile, live, render

SIZES = {"4 KB": 4096, "100 KB": 102_400}
HARD = {
    "An answer": SECTION,
    "One paragraph": "Some **bold** words and `code` here. ",
    "One list": "- an item\n",
    "One table": "| a | **b** |\n|---|---|\n",
    "Stars": "*",
    "Brackets": "[",
    "Nested quotes": "> ",
    "Nested lists": "- ",
    "Open emphasis": "**a *b ",
    "Pings": "@all ",
    "Emoji": "🚀",
}
CHANNELS = ["telegram", "slack", "mattermost", "discord", "signal", "email"]
GROWN = ["telegram_html", "html", "markdown"]


def least_cpu(calls, rounds, batch=1):
    """Each call's least seconds. They take turns, so that a busy spell hits all alike."""
    best = [float("inf")] * len(calls)
    for _ in range(rounds):
        for index, call in enumerate(calls):
            start = time.process_time()
            for _ in range(batch):
                assert call()
            best[index] = min(best[index], (time.process_time() - start) / batch)
    return best


def profile_of(channel):
    manifest = manifest_of(channel)
    return Profile(*(manifest.get(key) for key in ("format", "max_message_len", "length_unit", "pings")))


def beside_the_peer(text):
    ours = [partial(render, text, profile_of(channel)) for channel in CHANNELS]
    peer, *times = least_cpu([partial(convert, text), *ours], rounds=15, batch=max(1, 40_000 // len(text)))
    return [duration(peer), *(f"{duration(took)}, {peer / took:.1f}×" for took in times)]


def growth(unit, name):
    calls = [partial(render, repeated(unit, size), Profile(name)) for size in (100_000, 1_000_000)]
    small, large = least_cpu(calls, rounds=1)
    return f"{duration(large)}, {large / small:.0f}×"


def main():
    guides = "\n\n".join(path.read_text() for path in sorted(BRIDGES.glob("*/SKILL.md")))
    columns = {
        f"{kind}, {label}": beside_the_peer(repeated(text, size))
        for kind, text in (("Answer", SECTION), ("Guides", guides))
        for label, size in SIZES.items()
    }
    names = ["telegramify-markdown", *(f"{name}, `{profile_of(name).format}`" for name in CHANNELS)]
    table(["CPU, and speed against the peer", *columns], zip(names, *columns.values(), strict=True))

    rows = ([label, *(growth(unit, name) for name in GROWN)] for label, unit in HARD.items())
    table(["1 MB, and against 100 KB", *(f"`{name}`" for name in GROWN)], rows)

    profile = Profile("telegram_html")
    calls = {
        "One line": partial(render, "All 12 tests pass.", profile),
        "The live message for 1 MB": partial(live, answer(1_000_000), profile),
    }
    table(["", "CPU"], zip(calls, map(duration, least_cpu(list(calls.values()), rounds=50)), strict=True))


if __name__ == "__main__":
    main()
