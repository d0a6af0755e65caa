import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tieline.terminal.markdown import styled
from tieline.terminal.text import printable

CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
TABLE = "| Name | Use | Lines |\n|-|-|-|\n| core/tieline/terminal/markdown.py | Lays out text | 120 |"


def seen(markdown, width=80):
    return re.sub(r"\x1b\[[\d;]*m", "", styled(markdown, width))


def test_markup_becomes_style():
    assert styled("a **b**", 80) == "a \x1b[1mb\x1b[0m"


@pytest.mark.parametrize(
    "text",
    [
        "List<int> and <b>x</b>",
        "<div>\nblock\n</div>",
        "<!-- note -->",
        "a [/tmp] b :smile:",
        "one\ntwo",
        "[1]: https://example.org/ref",
    ],
)
def test_text_shows_as_typed(text):
    assert seen(text) == text


def test_a_link_shows_its_address_once():
    assert (
        seen("[docs](https://a.example) <https://b.example>") == "docs (https://a.example) https://b.example"
    )
    assert "a.png" in seen("![pic](a.png)")


def test_code_can_be_copied_whole():
    line = "pytest " + "--flag " * 30 + "end"
    assert seen(f"```sh\n{line}\n  indented\n```", 30) == f"{line}\n  indented"


@pytest.mark.parametrize("width", [12, 30, 45, 100])
@pytest.mark.parametrize(
    "markdown",
    [
        TABLE,
        "- a\n  ```\n  " + "z" * 150 + "\n  ```",
        "".join(f"{'  ' * depth}- item{depth}\n" for depth in range(14)),
        "> " * 30 + "deep",
        "# " + "long" * 30,
    ],
)
def test_no_letter_is_lost_at_any_width(markdown, width):
    assert sorted(re.findall(r"\w", seen(markdown, width))) == sorted(re.findall(r"\w", markdown))


def test_colours_go_and_other_sequences_hide_nothing():
    assert printable("\x1b[1;31mred\x1b[0m\x1b[K\r\nnext") == "red\nnext"
    assert printable("ls \x1b]; rm x \x07") == "ls ␛]; rm x ␇"
    assert printable("rm x\rls") == "rm x\nls"


PIECES = ["\x1b", "[2J", "]0;", "\x07", "\x9b", "\r", "\x08", "&#27;", "&#13;", "&#12;", "&#x9b;", "%1b"]
PIECES += ["`", "```", "\n", "[a](", ")", "<http://a", ">", "|a|\n|-|\n", "- ", "**", "x"]


@settings(deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_no_control_reaches_the_terminal(markdown):
    assert not CONTROL.search(seen(markdown))
