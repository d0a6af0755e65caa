import pytest
from markdown_it import MarkdownIt

from tieline_common import markdown


@pytest.mark.parametrize(
    "text",
    [
        "build_log.txt (3 KB)",
        "2*3*4",
        "__init__.py",
        "![a](b)",
        "# no heading",
        "1. a",
        "````\n<b>&amp;",
        "a\n---",
    ],
)
def test_plain_text_shows_as_typed(text):
    tokens = MarkdownIt().parse(markdown.as_typed(text))
    if tokens[0].type == "fence":
        assert [token.content for token in tokens] == [f"{text}\n"]
    else:
        assert tokens[0].type == "paragraph_open"
        assert [(child.type, child.content) for child in tokens[1].children] == [("text", text)]


@pytest.mark.parametrize(
    ("text", "rest", "mentioned"),
    [
        ("@Bot: fix it", "fix it", True),
        ("now @bot fix `@bot`", "now fix `@bot`", True),
        ("```\n@bot\n```", "```\n@bot\n```", False),
        ("@bot", "@bot", True),
    ],
)
def test_a_mention_counts_outside_code(text, rest, mentioned):
    assert markdown.without_mention(text, "@bot") == (rest, mentioned)
