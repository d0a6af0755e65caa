"""What each format makes of what agents write."""

import subprocess
import sys

import pytest

from tieline.errors import Problem
from tieline.render import FORMATS, Profile, as_plain, code, escape, fence, length, render

TABLE = "| Name | Qty |\n|---|--:|\n| 日本 🚀 | 1 |\n| **fig** | 200 |"
ALIGNED = "Name     Qty\n-------  ---\n日本 🚀    1\nfig      200"
LONG_CELL = "a sentence that is much too long for the screen of a phone"


def one(markdown, name):
    [part] = render(markdown, Profile(name))
    return part.text


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("**From: Pat <pat@example.org>**", "<b>From: Pat &lt;pat@example.org&gt;</b>"),
        ("see [app.py](/srv/demo/app.py#L7)", "see app.py (/srv/demo/app.py#L7)"),
        ("[x](javascript:alert(1)) [y](tg://user?id=1)", "x (javascript:alert(1)) y (tg://user?id=1)"),
        ("[dev](http://localhost:8000)", "dev (http://localhost:8000)"),
        ('[x](https://a.org/"onclick=1)', 'x (https://a.org/"onclick=1)'),
        ("**https://example.org/build/**", "<b>https://example.org/build/</b>"),
        ("[w](https://example.org/A_(b)?c&d)", '<a href="https://example.org/A_(b)?c&amp;d">w</a>'),
        ("[`f`](https://example.org)", '<a href="https://example.org">f</a>'),
        (
            "![](https://example.org/i.png)",
            '<a href="https://example.org/i.png">https://example.org/i.png</a>',
        ),
        ("***hot*** ~~old~~", "<i><b>hot</b></i> <s>old</s>"),
        ("# A **b**", "<b>A b</b>"),
        ("> note\n> > inner", "<blockquote>note\n\n&gt; inner</blockquote>"),
        ("```c++\na < b\n```", '<pre><code class="language-c++">a &lt; b</code></pre>'),
        ('```"><b>\nx\n```', "<pre>x</pre>"),
        ("3. a\n   - b\n   - [x] c\n3. d", "3. a\n   • b\n   ☑ c\n4. d"),
        (TABLE, f"<pre>{ALIGNED}</pre>"),
        (
            f"|A|B|\n|-|-|\n|1|{LONG_CELL}|\n|2|*x*|",
            f"<b>A</b>: 1\n<b>B</b>: {LONG_CELL}\n\n<b>A</b>: 2\n<b>B</b>: <i>x</i>",
        ),
    ],
)
def test_telegram(markdown, expected):
    assert one(markdown, "telegram_html") == expected


@pytest.mark.parametrize(
    "text",
    [
        "List<int> and a < b && c",
        "snake_case_name, __init__.py and __eq__(other)",
        "2*3*4 and 2**8 or 3**2",
        "src/*.py and tests/**/*.py",
        "~/src, ~/lib and 3~5~7",
        "<script>alert(1)</script>",
        "**unfinished [link](htt `code",
        "this | that",
        "[TODO]: later",
        "#",
        "> #",
        "```python",
    ],
)
def test_text_that_only_looks_like_markup_shows_as_typed(text):
    assert one(text, "plain") == text


def test_plain_reads_as_a_person_would_type_it():
    text = "# Plan\n\n* **one**\n  1. `two`\n\n```sh\n  make\n```"
    assert one(text, "plain") == "Plan\n\n- one\n  1. two\n\n  make"


def test_mending_leaves_code_and_used_definitions_alone():
    assert (
        one("`2*3*4` 2*3*4 [a]\n\n[b]: /unused\n[a]: /used", "plain")
        == "2*3*4 2*3*4 a (/used)\n\n[b]: /unused"
    )


def test_a_row_keeps_its_surplus_cells():
    assert one("|a|b|\n|-|-|\n|`x|y`|z|\n|1|2|3|", "plain") == "a    b\n---  ---\nx|y  z\n1    2|3"


@pytest.mark.parametrize("head", ["| a | b |\n|---|---|", "a | b\n--|--", "> |a|b|\n> |:-|-:|"])
@pytest.mark.parametrize("row", ["x | y | last", "| x | y | last", "x | y | z | last", "| x | y | | last |"])
@pytest.mark.parametrize("name", ["plain", "markdown_no_tables"])
def test_surplus_cells_are_kept_with_or_without_outer_pipes(name, head, row):
    margin = "> " * head.startswith(">")
    assert "last" in one(f"{head}\n{margin}| - | - |\n{margin}{row}", name)


@pytest.mark.parametrize("name", FORMATS)
def test_control_characters_cannot_forge_markup_or_drive_a_terminal(name):
    assert "red ␁a␂ \ufffd" in one("\x1b[31mred\x1b[0m \x01a\x02 \ud83d", name)
    assert "\x01" not in one("&#1;a [b](https://a.org/&#23;)", name)


def test_markdown_goes_as_written():
    text = f"Title\n=====\n\n* __a__ \\* <b>\n\n\n[x](/local)\n\n{TABLE}"
    assert one(text, "markdown") == text


@pytest.mark.parametrize(
    ("text", "closer"),
    [
        ("```py\nx", "\n```"),
        ("~~~~", "\n~~~~"),
        ("> - ```\n>   x", "\n>   ```"),
        ("```\nx\n```", ""),
        ("    ```", ""),
    ],
)
def test_markdown_closes_an_open_fence(text, closer):
    assert one(text, "markdown") == text + closer


def test_markdown_without_tables():
    quoted = f"> |A|B|\n> |-|-|\n> |`1`|{LONG_CELL}|"
    assert one(f"_a_\n\n{TABLE}\n\nb", "markdown_no_tables") == f"_a_\n\n```\n{ALIGNED}\n```\n\nb"
    assert one(quoted, "markdown_no_tables") == f"> **A**: `1`\n> **B**: {LONG_CELL}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**https://example.org/build/**", "**<https://example.org/build/>**"),
        ("***é (https://example.org/a_b).***", "***é (<https://example.org/a_b>).***"),
        ("`**https://a.org**` [*https://a.org*](https://a.org) **https://a.org is up**", None),
    ],
)
def test_a_url_does_not_touch_a_closing_star(text, expected):
    assert one(text, "markdown_autolinks") == (expected or text)


def test_styles_count_utf16_units():
    [part] = render("🚀 **a `b`**", Profile("styled"))
    assert part.text == "🚀 a b"
    assert part.extra["styles"] == [
        {"start": 5, "length": 1, "style": "MONOSPACE"},
        {"start": 3, "length": 3, "style": "BOLD"},
    ]


def test_html_fetches_and_runs_nothing_and_has_a_plain_twin():
    [part] = render("## Hi\n\n5. ![x](https://a.org/x.png)\n6. <img src=x>!", Profile("html"))
    assert part.text == (
        '<h2>Hi</h2><ol start="5"><li><a href="https://a.org/x.png">x</a></li>'
        "<li>&lt;img src=x&gt;!</li></ol>"
    )
    assert part.extra == {"alt": "Hi\n\n5. x (https://a.org/x.png)\n6. <img src=x>!"}


@pytest.mark.parametrize("name", FORMATS)
def test_the_plain_retry_reads_as_label_and_url(name):
    [part] = render("**[guide](https://example.org/g)** a < b", Profile(name))
    [plain] = as_plain(part, Profile(name))
    assert (plain.text, plain.plain, plain.extra) == ("guide (https://example.org/g) a < b", True, {})


@pytest.mark.parametrize(
    "text", ["my_file.py", "a * b < c", "C:\\Users", "list[0] (1.5 s)", "AT&T #1", "-rf"]
)
def test_escape_leaves_harmless_text_alone(text):
    assert escape(text) == text


@pytest.mark.parametrize("text", ["a`b", "`", "``` *x*", "<b>&amp;", " a "])
def test_code_and_fence_hold_any_text(text):
    assert one(f"({code(text)})", "plain") == f"({text})"
    assert one(fence(f"{text}\n```\n# x", "sh"), "plain") == f"{text}\n```\n# x"


def test_length():
    assert [length("é🚀", unit) for unit in ("codepoints", "utf16", "bytes")] == [2, 3, 6]


def test_an_unknown_format_is_named():
    with pytest.raises(Problem, match=r"'rtf'.*markdown"):
        render("a", Profile("rtf"))


def test_a_short_answer_loads_no_parser():
    script = "import sys, tieline.render as r; r.render('Hi', r.Profile()); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "tieline.render" in modules
    assert not {"pyromark", "wcwidth"} & set(modules)


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("about ~**$5**", "about ~<b>$5</b>"),
        (r"pkg\__init__.py", r"pkg\__init__.py"),
        ("`~/a*b` and ·~·", "<code>~/a*b</code> and ·~·"),
        ("[~pat](https://example.org/~pat)", '<a href="https://example.org/~pat">~pat</a>'),
        ("```\n__init__\n```", "<pre>__init__</pre>"),
        ("&#1; ~/src", "␁ ~/src"),
    ],
)
def test_a_sign_kept_from_the_parser_comes_back_wherever_it_stood(markdown, expected):
    assert [part.text for part in render(markdown, Profile("telegram_html"))] == [expected]
