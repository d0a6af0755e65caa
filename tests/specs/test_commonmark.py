"""The CommonMark specification's examples, in every format."""

import html
import re

import pytest

from tests.core.render.checks import assert_in_order, shown
from tieline.render import FORMATS, Profile, render

TAG = re.compile(r"<[^>]*>")


@pytest.fixture(scope="module")
def examples(load_spec):
    found = load_spec("commonmark-examples.json")
    assert len(found) == 655
    return found


@pytest.mark.parametrize("limit", [16, 40, 4000])
@pytest.mark.parametrize("name", FORMATS)
def test_parts_are_valid_and_keep_the_text(examples, name, limit):
    profile = Profile(name, limit, pings="")
    for example in examples:
        parts = render(example["markdown"], profile)
        text = "".join(shown(part, profile) for part in parts)
        assert parts, example
        # Raw HTML shows as typed, so entities are decoded on both sides.
        wanted = re.findall(r"[^\W_]", html.unescape(TAG.sub("", example["html"])))
        if limit == 4000 or "&" not in example["markdown"]:
            assert_in_order(wanted, text + html.unescape(text) if "&" in text else text)


def test_markdown_that_fits_goes_as_written(examples):
    for example in examples:
        [part] = render(example["markdown"], Profile(pings=""))
        assert re.fullmatch(
            r"(\n[> ]*(`{3,}|~{3,}))?", part.text.removeprefix(example["markdown"].strip("\n").rstrip())
        )
