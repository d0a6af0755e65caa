"""Any input gives a result or a `Problem`. Splitting has its own properties, in render/."""

import contextlib
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from tieline.addresses import Place
from tieline.conversations import commands
from tieline.conversations.menu import Menu
from tieline.errors import Problem
from tieline.render import escape
from tieline.store.inbox import Request
from tieline_protocol.framing import MAX_DEPTH, Decoder, Junk, decode, encode
from tieline_protocol.secrets import Redactor

fuzz = settings(max_examples=100, deadline=None, database=None)


def made_of(*pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=12).map("".join)


JSON_DEBRIS = made_of(*'{}[]":,\\\n', '{"a":', "\\ud83d", "\\u0000", "1e999", "NaN", "9" * 5000, "[" * 300)


@fuzz
@given(JSON_DEBRIS.map(str.encode) | st.binary(), st.integers(1, 9))
def test_any_bytes_give_objects_or_junk_and_spare_the_next_line(data, size):
    decoder, stream = Decoder(limit=4000), data + b'\n{"last":1}\n'
    lines = [line for at in range(0, len(stream), size) for line in decoder.feed(stream[at : at + size])]
    assert lines[-1] == {"last": 1}
    for line in lines:
        assert isinstance(line, Junk) or json.dumps(line, ensure_ascii=False).encode()


@fuzz
@given(made_of('"', "\\", "[" * 300, "}"), st.integers(MAX_DEPTH - 2, MAX_DEPTH + 2))
def test_only_real_nesting_counts_against_the_limit(text, depth):
    value = text
    for _ in range(depth):
        value = {text: value}
    assert (decode(encode(value)) == value) == (depth <= MAX_DEPTH)


@fuzz
@given(made_of(*"/%:#@ \n", "%2F").filter(bool), made_of(*"/%:#@ \n", "%2F"))
def test_an_address_survives_being_written_down(chat, thread):
    assert Place.parse(str(place := Place("a-1", chat, thread))) == place


@fuzz
@given(made_of(*"/%:", "slack:", "%ff", "%00"))
def test_any_text_is_an_address_or_a_problem(text):
    with contextlib.suppress(Problem):
        place = Place.parse(text)
        assert place.chat and Place.parse(str(place)) == place


@fuzz
@given(made_of(*"/! \n@", "new", "STOP", "ſtop", "cwd"), st.sampled_from(["owner", "agent", "guest", "wake"]))
def test_a_command_is_the_owners_whole_first_word(text, authority):
    first, *rest = text.split(maxsplit=1) or [""]
    is_command = authority == "owner" and first[:1] in "/!" and first[1:].lower() in commands.COMMANDS
    call = commands.parse(Request(text=text, authority=authority))
    assert (call and (call[0].name, call[1])) == (
        (first[1:].lower(), "".join(rest).strip()) if is_command else None
    )


@fuzz
@given(
    st.lists(made_of("1", "2", ".", "Allow"), max_size=4), made_of("1", "2", ".", "allow", "tl:", "0" * 16)
)
def test_a_reply_picks_an_option_that_exists_or_none(labels, text):
    menu = Menu(place := Place("a", "b"), "?", labels, token="0" * 16, shown_at=0)
    assert menu.pick(place, Request(text=text)) in (None, *range(len(labels)))


@fuzz
@given(st.text("abc_*`<&-", min_size=24, max_size=40), st.integers(20, 40), made_of(" ", "\\", "…"))
def test_a_secret_is_hidden_when_escaped_or_cut_short(secret, cut, before):
    redact = Redactor()
    redact.learn({"API_KEY": (secret := f"Z{secret}")})
    assert redact(f"{before} {escape(secret)} after").endswith(" [API_KEY] after")
    assert redact(f"{before} {escape(secret[:cut])}…").endswith(" [API_KEY]…")


def test_no_argument_makes_a_command_fault(gateway, plain_chat):
    arguments = [
        "\0",
        "-1",
        "9" * 5000,
        "drop ² 0",
        '"unclosed',
        "~nobody/x",
        "acp:'",
        "--chat --worktree",
        "@ /",
    ]
    for name in commands.COMMANDS:
        for argument in arguments if name != "compact" else []:  # Its argument is only passed on.
            plain_chat.say(f"/{name} {argument}")
    plain_chat.ask(f"/agent {gateway.agent_option}", "A new session with")
    plain_chat.ask("the end", "echo: the end")
    assert not [text for text in plain_chat.texts() if "A fault in tieline" in text]
