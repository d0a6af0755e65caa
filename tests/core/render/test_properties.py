"""What holds for any answer, in every format."""

import itertools
import random
import re

import msgspec
import pytest

from tests.core.render.checks import assert_in_order, ends_in_open_fence, shown
from tieline.render import FORMATS, Part, Profile, as_plain, escape, live, prefixed, render, smaller

SEEDS = 60
UNITS = ["utf16", "codepoints", "bytes"]
PINGS = [None, None, "", "@", r"\W\w"]
SPANS = ["{}"] * 8 + [
    *["**{}**", "*{}*", "~~{}~~", "`{}`", "***{}***", "{}.", "<{}>", "{} & 🚀", "日本 {}", "{} @all", "**{}"],
    *["[{}](https://example.org/a_(b))", "[{}](/srv/app.py)", "![{}](https://example.org/i.png)"],
]
DEBRIS = [
    *[
        "*",
        "**",
        "_",
        "`",
        "```",
        "~~~",
        "~~",
        "~",
        "[",
        "]",
        "](",
        ")",
        "![",
        "<",
        ">",
        "&",
        "\\",
        "|",
        "#",
        "# ",
    ],
    *[
        "\n",
        "\n",
        "\n\n",
        " ",
        " ",
        "    ",
        "\t",
        "- ",
        "1. ",
        "> ",
        "---",
        "|-|-|\n",
        "[ ] ",
        "]: ",
        "<div>",
    ],
    *[
        "word",
        "word",
        "@all",
        "<!here>",
        "&#1;",
        "&#64;",
        "https://a.bc/d",
        "👨‍👩‍👧",
        "é",
        "\x01",
        "\r",
        "\ud83d",
        "\u3000",
    ],
]


class Author:
    """Writes answers in which each word is numbered."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = itertools.count()

    def words(self, most):
        return " ".join(f"w{next(self.numbers)}z" for _ in range(self.random.randint(1, most)))

    def line(self, most=8):
        return " ".join(
            self.random.choice(SPANS).format(self.words(4)) for _ in range(self.random.randint(1, most))
        )

    def blocks(self, depth=0):
        kinds = [self.prose, self.prose, self.heading, self.code, self.table] + [self.items, self.quote] * (
            depth < 3
        )
        count = self.random.randint(1, 2 if depth else 7)
        return "\n\n".join(self.random.choice(kinds)(depth) for _ in range(count))

    def prose(self, _depth):
        return "\n".join(self.line() for _ in range(self.random.randint(1, 3)))

    def heading(self, _depth):
        return "## " + self.line(2)

    def code(self, _depth):
        lines = ["  " * self.random.randint(0, 2) + self.words(6) for _ in range(self.random.randint(1, 15))]
        return "\n".join(["```python", *lines, "```"])

    def table(self, _depth):
        rows = [f"| {self.line(1)} | {self.words(1)} |" for _ in range(self.random.randint(1, 8))]
        return "\n".join(["| Name | Qty |", "|---|--:|", *rows])

    def items(self, depth):
        marker = self.random.choice(["-  ", "7. "])
        count = self.random.randint(1, 4)
        return "\n".join(marker + self.blocks(depth + 1).replace("\n", "\n   ") for _ in range(count))

    def quote(self, depth):
        return "> " + self.blocks(depth + 1).replace("\n", "\n> ")


def words(text):
    return re.findall(r"w\d+z", text)


def read(parts, profile):
    return "\n".join(shown(part, profile) for part in parts)


@pytest.mark.parametrize("name", FORMATS)
def test_no_word_is_lost_repeated_or_reordered(name):
    for seed in range(SEEDS):
        author = Author(seed)
        answer = author.blocks()
        profile = Profile(name, author.random.choice([60, 150, 400, 2000]), author.random.choice(UNITS))
        parts = render(answer, profile)
        assert words(read(parts, profile)) == words(answer), seed
        if name.startswith("markdown"):
            assert not any(ends_in_open_fence(part.text) for part in parts), seed


@pytest.mark.parametrize("name", FORMATS)
def test_a_stored_part_can_be_resent_in_every_way(name):
    for seed in range(SEEDS // 3):
        profile = Profile(name, 500)
        for fresh in render(Author(seed).blocks(), profile)[:3]:
            part = msgspec.json.decode(msgspec.json.encode(fresh), type=Part)
            wanted = words(shown(part, profile))
            plain, halves, noted = (
                as_plain(part, profile),
                smaller(part, profile),
                prefixed(part, "↻ Again", profile),
            )
            assert all(piece.plain for piece in plain)
            assert len(halves) > 1 or len(wanted) < 5
            assert all(shown(piece, profile).lstrip().startswith("↻ Again") for piece in noted)
            for pieces in (plain, halves or [part], noted):
                assert words(read(pieces, profile)) == wanted, seed


@pytest.mark.parametrize("name", FORMATS)
def test_debris_gives_valid_parts(name):
    for seed in range(SEEDS * 5):
        chance = random.Random(seed)
        answer = "".join(chance.choices(DEBRIS, k=chance.randint(1, 60)))
        profile = Profile(name, chance.choice([16, 25, 60, 4000]), chance.choice(UNITS), chance.choice(PINGS))
        parts = render(answer, profile)
        assert bool(parts) == bool(answer.strip()), seed
        read([*parts, live(answer, profile)], profile)
        for part in parts[:2]:
            assert as_plain(part, profile), seed
            read(as_plain(part, profile) + smaller(part, profile) + prefixed(part, "↻", profile), profile)


@pytest.mark.parametrize("name", FORMATS)
def test_every_prefix_is_a_valid_live_message_that_shows_the_last_word(name):
    author = Author(1)
    answer = "\n\n".join(write(2)[:260] for write in (author.prose, author.table, author.items, author.code))
    profile = Profile(name, 300)
    for end in range(len(answer) + 1):
        part = live(answer[:end], profile)
        assert_in_order(words(answer[:end])[-1:], shown(part, profile))
        assert not (name.startswith("markdown") and ends_in_open_fence(part.text)), end


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    "unit", ["*", "[", "> ", "- ", "1. ", "*a ", "**a *b ", "[a](", "`", "@a", "|-", "![", "\u0301"]
)
def test_long_runs_end(name, unit):
    profile = Profile(name, 500)
    assert "end" in read(render(unit * 3000 + " end", profile), profile)


def test_escaped_text_shows_as_typed():
    pieces = [piece for piece in DEBRIS if piece.isprintable()] + ["\n"]
    for seed in range(SEEDS * 20):
        chance = random.Random(seed)
        lines = "".join(chance.choices(pieces, k=chance.randint(1, 14))).split("\n")
        text = "\n".join(line.strip() for line in lines if line.strip())
        assert "".join(part.text for part in render(escape(text), Profile("plain", pings=""))) == text
