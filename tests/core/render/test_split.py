"""Where answers are split, and what carries over."""

import pytest

from tests.core.render.checks import shown
from tieline.render import FORMATS, Part, Profile, caption, live, render, smaller


def texts(markdown, name, limit, unit="utf16"):
    profile = Profile(name, limit, unit)
    parts = render(markdown, profile)
    for part in parts:
        shown(part, profile)
    return [part.text for part in parts]


@pytest.mark.parametrize("name", ["markdown", "plain", "telegram_html"])
@pytest.mark.parametrize(
    ("pieces", "gap"),
    [
        (["Short.", "One two. Three\nfour five."], "\n\n"),
        (["Short", "One two. Three four five."], "\n"),
        (["Short one.", "Three four five six seven."], " "),
        (["one two three four five", "sixteen seventeen"], " "),
        (["这是第一个句子，它有一点长，但是还好。", "这是第二个句子，它也有一点长。"], ""),
        (["👨‍👩‍👧" * 3, "👨‍👩‍👧"], ""),
        (["🇩🇪" * 6, "🇫🇷" * 2], ""),
        (["e\u0301" * 13, "e\u0301"], ""),
    ],
)
def test_the_largest_boundary_wins(name, pieces, gap):
    assert texts(gap.join(pieces), name, 27) == pieces


@pytest.mark.parametrize(
    ("name", "opener", "closer"),
    [
        ("markdown", "```python\n", "\n```"),
        ("telegram_html", '<pre><code class="language-python">', "</code></pre>"),
    ],
)
def test_a_fence_reopens_with_its_language(name, opener, closer):
    body = "\n".join(f"    value_{number:03} = 1234" for number in range(300))
    parts = texts(f"```python\n{body}\n```", name, 4096)
    assert len(parts) == 2
    assert all(part.startswith(opener) and part.endswith(closer) for part in parts)
    assert "\n".join(part[len(opener) : -len(closer)] for part in parts) == body


def test_what_fits_in_a_part_stays_whole_and_keeps_its_heading():
    block = "## Code\n\n```\n" + "line\n" * 8 + "```"
    assert texts(f"Some words come first.\n\n{block}", "markdown", 60) == ["Some words come first.", block]


def test_an_introduction_shares_a_part_with_the_start_of_long_code():
    assert texts("Here:\n\n```\n" + "line\n" * 30 + "```", "markdown", 60)[0].startswith(
        "Here:\n\n```\nline\n"
    )


@pytest.mark.parametrize("name", FORMATS)
def test_a_table_repeats_its_header(name):
    parts = texts("| Name | Qty |\n|---|---|\n" + "| fig | 1 |\n" * 60, name, 200)
    assert len(parts) > 1
    assert all("Name" in part and "fig" in part for part in parts)
    assert "".join(parts).count("fig") == 60


def test_numbering_goes_on():
    items = "1. an item here\n" * 4
    assert (
        texts(items, "markdown", 32)[1] == texts(items, "plain", 32)[1] == "3. an item here\n4. an item here"
    )
    assert texts(items, "html", 70)[1].startswith('<ol start="3"><li>')


def test_a_nested_item_at_the_start_of_a_part_does_not_become_code():
    assert texts("10. a\n" + "    - nested\n" * 4, "markdown", 32)[1] == "- nested\n- nested"


def test_styles_and_quotes_carry_over():
    text = "> **one two three *four five six* seven**"
    assert texts(text, "markdown", 27) == ["> **one two three *four***", "> ***five six* seven**"]
    assert texts(text, "telegram_html", 19) == [
        "<blockquote><b>one two three <i>four</i></b></blockquote>",
        "<blockquote><b><i>five six</i> seven</b></blockquote>",
    ]


def test_a_command_is_not_cut_in_two():
    assert texts("To publish it, run `git push origin` now", "markdown", 30)[1] == "`git push origin` now"


def test_a_reference_link_works_in_a_part_without_its_definition():
    text = "[a][1], [b][] and [b]\n\n" + "word " * 10 + "\n\n[1]: /one\n[b]: /two"
    assert texts(text, "markdown", 50)[0] == "[a](/one), [b](/two) and [b](/two)"


@pytest.mark.parametrize(
    ("unit", "counts"), [("utf16", [2048, 952]), ("codepoints", [3000]), ("bytes", [1024, 1024, 952])]
)
def test_units(unit, counts):
    assert [len(part) for part in texts("🚀" * 3000, "markdown", 4096, unit)] == counts


def test_escapes_count_only_where_the_platform_counts_them():
    assert len(texts("&" * 4000, "telegram_html", 4096)) == 1
    assert len(texts("&" * 4000, "html", 4096)) == 5


@pytest.mark.parametrize(
    "text",
    ["**a** " * 150, f"[a](https://example.org/{'x' * 500}) " * 30, "&" * 7000],
    ids=["entities", "targets", "bytes"],
)
def test_telegrams_hidden_limits(text):
    assert len(texts(text, "telegram_html", 8000)) == 2


def test_a_tiny_part_cannot_get_smaller():
    assert smaller(Part("tiny"), Profile()) == []


def test_the_live_message_is_the_end_of_the_text_within_its_fence():
    lines = "".join(f"line {number}\n" for number in range(5000))
    text = live(f"```\nclosed\n```\n\n```python\n{lines}", Profile("telegram_html", 200)).text
    assert text.startswith('…\n\n<pre><code class="language-python">line 49')
    assert text.endswith("line 4999</code></pre>")
    assert text.count("\n") > 12


def test_a_caption_is_cut_to_fit():
    assert caption("*a* <b>", Profile("telegram_html")) == "*a* <b>"
    assert caption("🚀" * 600, Profile()) == "🚀" * 499 + "…"


def test_a_row_that_lacks_cells_stays_with_its_table():
    table = "| a | b |\n|-|-|\n| only one cell"
    parts = render(f"{'word ' * 7}end\n\n{table}", Profile("markdown", 60))
    assert parts[-1].text == table
