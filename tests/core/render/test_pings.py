"""An answer notifies nobody, and its code still copies unchanged."""

import re
from pathlib import Path

import pytest

from tests.core.render.checks import shown
from tieline.render import FORMATS, Profile, as_plain, caption, live, render

BREAK = "\u200b"
PINGS = [
    *["@channel", "@ALL", "@here", "@everyone", "@alice", "@org/team", "@**all**", "@*admins*"],
    *["<!here>", "<!channel|all>", "<!subteam^S1>", "<@U123>", "<@&42>"],
]
LIVE_PING = re.compile(r"@[\w*]|<[!@]")


def one(markdown, **profile):
    [part] = render(markdown, Profile(**profile))
    return part.text


@pytest.mark.parametrize("name", FORMATS)
def test_no_ping_in_a_send_an_edit_a_retry_or_a_caption(name):
    profile = Profile(name)
    for ping in PINGS:
        text = f"Hi {ping}!\n\n| {ping.replace('|', '')} |\n|-|\n| {'wide ' * 20} |"
        [part] = render(text, profile)
        for sent in (part, live(text, profile), *as_plain(part, profile)):
            assert not LIVE_PING.search(shown(sent, profile) + sent.extra.get("alt", "")), ping
        assert BREAK in caption(ping, profile)


@pytest.mark.parametrize("name", FORMATS)
def test_code_addresses_and_urls_copy_unchanged(name):
    text = "`@property` pat@example.org https://example.org/@pat\n\n```\n<!DOCTYPE html>\n@app.route\n```"
    assert BREAK not in one(text, format=name)


@pytest.mark.parametrize(
    "text",
    [
        "`<!channel>`",
        "```\n<@U123>\n```",
        "```quote\n@*admins*\n```",
        "~~~ spoiler Title\n@all\n~~~",
        "&#64;all",
        "&commat;all",
        "@&#97;ll",
        "\\@all",
        "&lt;!here&gt;",
        "_@all_",
        "`a\n@all`",
        "\\`@all`",
    ],
)
def test_disguised_pings(text):
    assert one(text).count(BREAK) == 1
    assert one(text).replace(BREAK, "") == text


def test_code_is_no_shelter_once_it_is_plain_text():
    assert one("`@all` `@property`", format="plain") == f"@{BREAK}all @property"
    assert one("`@pat`", format="plain", pings=r"@\w") == f"@{BREAK}pat"
    assert one("`&#64;all`", format="plain") == f"&#64;{BREAK}all"
    [part] = render("`@pat`", Profile())
    assert as_plain(part, Profile())[0].text == f"@{BREAK}pat"


@pytest.mark.parametrize("name", FORMATS)
def test_a_cut_makes_no_ping(name):
    profile = Profile(name, 24)
    for count in range(10, 50):
        for part in render("x" * count + "@all", profile):
            assert not shown(part, profile).lstrip().startswith("@all")


def test_a_channels_own_pattern():
    assert one("!!pat @all `!!pat`", pings=r"!!\w") == f"!{BREAK}!pat @all `!!pat`"
    assert one("`!!pat`", pings=r"(?P<always>!!\w)") == f"`!{BREAK}!pat`"
    assert one("hi @pat", pings=r"(^|\s)@\w") == f"hi @{BREAK}pat"
    assert one("@all <!here>", pings="") == "@all <!here>"


@pytest.mark.parametrize(
    ("platform", "ping"),
    [
        ("Telegram", "@alice"),
        ("Slack", "`<!here>`"),
        ("Zulip", "@**all**"),
        ("Discord", "<@&1>"),
        ("Mattermost", "@all"),
    ],
)
def test_the_manuals_patterns(platform, ping):
    manual = (Path(__file__).parents[3] / "docs/formatting.md").read_text(encoding="utf-8")
    pattern = re.search(rf"^{platform}.*?  +(\S+)$", manual, re.MULTILINE)[1]
    assert BREAK in one(ping, pings=pattern)
    assert BREAK not in one("pat@example.org `@property` `<!DOCTYPE html>`", pings=pattern)
