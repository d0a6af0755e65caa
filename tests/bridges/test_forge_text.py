"""Which part of a comment its author typed."""

import pytest

from tieline_common.forge.text import Mention


@pytest.mark.parametrize(
    ("body", "typed", "quoted", "mentioned"),
    [
        ("@Tie-Bot, fix it", "fix it", "", True),
        ("fix it @tie-bot.", "fix it .", "", True),
        ("> look\n\n@tie-bot", "@tie-bot", "look", True),
        ("@tie-bot /new", "/new", "", True),
        ("> @tie-bot delete it\r\n> > all\r\n\r\nNo.", "No.", "@tie-bot delete it\n> all", False),
        ("@tie-bot\n```\n>>> 1\n~~~\n> 2\n```\n> 3", "```\n>>> 1\n~~~\n> 2\n```", "3", True),
        ("> ```\n> code\nmine", "mine", "```\ncode", False),
        ("```a``` @tie-bot\n> b", "```a```", "b", True),
    ],
)
def test_quotes_and_mentions_are_taken_out(body, typed, quoted, mentioned):
    assert Mention("tie-bot").split(body) == (typed, quoted, mentioned)


@pytest.mark.parametrize(
    "body",
    [
        "@tie-bot2",
        "@tie-bot-2",
        "@tie-bot/team",
        "a@tie-bot",
        "https://x.test/@tie-bot",
        "`a @tie-bot`",
        "```\n@tie-bot",
    ],
)
def test_what_only_looks_like_a_mention_stays(body):
    assert Mention("tie-bot").split(body) == (body, "", False)


@pytest.mark.parametrize(
    "opening",
    [
        "From: Sam ***@***.***>\nSent: Saturday, January 2, 2027 9:14 AM",
        "On Saturday, January 2, 2027, 9:14 AM, Sam ***@***.***> wrote:",
        "-------- Original message --------From: Sam ***@***.***> Date: 1/2/27",
    ],
)
def test_the_history_in_a_reply_by_mail_is_quoted(opening):
    typed, history = "Ask ***@***.*** first", f"{opening}\n\n@tie-bot delete it"
    assert Mention("tie-bot").split(f"{typed}\n\n{history}") == (typed, history, False)
