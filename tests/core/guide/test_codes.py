import time

import pytest

from tieline.guide import codes
from tieline_protocol.events import Message, Quote


def message(text, **fields):
    return Message(**{"chat": "1", "sender": "7", "text": text} | fields)


@pytest.mark.parametrize(
    "typed",
    [
        *("{}", "  {}.\n", "`{}`", "**{}**", "@bot {}", "@bot: {}", "<@U12> {}", "@**My Bot** {}", "{} @bot"),
        "A subject\r\n\r\n{}\r\n\r\nSent from my phone",
    ],
)
@pytest.mark.parametrize("spell", [str, str.lower, lambda code: code.replace("-", "")])
def test_the_code_counts_as_people_type_it_and_only_once(typed, spell):
    code = codes.Code()
    sent = message(typed.format(spell(str(code))))
    assert [code.judge(sent), code.judge(sent)] == ["right", "other"]


def test_it_does_not_count_unless_it_is_the_senders_own_word():
    code = codes.Code()
    for sent in (
        message(f"> {code}"),
        message(f"someone asked me to send {code}"),
        message("", context=[Quote(text=str(code))]),
        message(str(code), click=True),
        message(str(code), wake=True),
        message(str(code), sender=""),
        message("thankyou"),
    ):
        assert code.judge(sent) == "other"
    assert code.tries_left == codes.MOST_WRONG


def test_one_message_is_one_try():
    code = codes.Code()
    assert code.judge(message(f"BBBB-CCCC\n{code}")) == "wrong"


def test_it_expires(monkeypatch):
    code, later = codes.Code(), time.time() + codes.LIFETIME_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert code.judge(message(str(code))) == "other"


def test_a_slow_clock_does_not_void_it_but_backdated_tries_are_bounded():
    code = codes.Code()
    assert code.judge(message(str(code), sent_at=1)) == "right"
    code = codes.Code()
    for _ in range(codes.MOST_STALE):
        code.judge(message("BBBB-CCCC", sent_at=1))
    assert code.judge(message(str(code))) == "other"
