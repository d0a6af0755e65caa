import json

import pytest

from tieline.durations import seconds_in
from tieline.errors import Problem


def test_a_room_is_made_on_first_use_with_threads_and_tags(gateway):
    assert gateway.run("send", "#Status", "Started", "--tags", "api, ci").stdout == "Message 1 in thread 1.\n"
    gateway.run("send", "#status", "Other \x1b[2Jnews")
    assert gateway.run("send", "#status", "Done", "--thread", "1").stdout == "Message 3 in thread 1.\n"
    posts = json.loads(gateway.run("read", "#status", "--thread", "3", "--since", "24h", "--json").stdout)
    assert [(post["text"], post["tags"], post["sender"]) for post in posts] == [
        ("Started", ["api", "ci"], "@owner"),
        ("Done", [], "@owner"),
    ]
    latest = gateway.run("read", "#status", "--limit", "2").stdout
    assert "Other" in latest and "Started" not in latest and "\x1b" not in latest
    assert json.loads(gateway.run("rooms", "--json").stdout)[0]["messages"] == 3


def test_a_room_is_mirrored_and_an_agent_reads_it_as_data(gateway, agent):
    gateway.write("tieline.toml", '[rooms]\nstatus = "chat:team"')
    chat = gateway.add_channel()
    gateway.start()
    chat.say("hold on")
    turn = agent.held()
    gateway.call("send", turn, address="#status", text="Green")()
    chat.expect("`@main` in `#status`:\n\nGreen", "team")
    assert "<<<UNTRUSTED" in gateway.call("read", turn, address="#status")().text
    assert "no thread 9" in gateway.call("send", address="#status", text="x", thread=9)().text


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("1h30m", 5400), (" 2 Days", 172800), ("1.5 min", 90)]
)
def test_lengths_of_time(text, seconds):
    assert seconds_in(text) == seconds


@pytest.mark.parametrize("text", ["24", "", "-1h", "500ms", "1 month"])
def test_an_ambiguous_length_is_refused(text):
    with pytest.raises(Problem, match="not a length of time"):
        seconds_in(text)


@pytest.mark.parametrize(
    ("mirror", "cause"), [("team", "is not a chat"), ("slak:C1", "Did you mean `slack`")]
)
def test_a_wrong_mirror_costs_no_post_and_the_owner_is_told_once(gateway, mirror, cause):
    gateway.write("tieline.toml", f'[rooms]\nstatus = "{mirror}"')
    chat = gateway.add_channel()
    gateway.start()
    chat.sync()
    for text in ("One", "Two"):
        assert gateway.call("send", address="#status", text=text)().ok
    chat.sync()
    (notice,) = chat.texts()
    assert cause in notice and len(gateway.call("read", address="#status")().data) == 2


def test_a_markdown_list_is_text_and_no_option(gateway):
    gateway.run("send", "#a", "- one\n- two", "--tags", "x")
    assert "- one\n- two #x" in gateway.run("read", "#a").stdout


def test_an_options_value_stays_with_it_even_if_it_looks_like_a_list(gateway):
    gateway.run("send", "#a", "--id", "- 1", "hello")
    assert [post["text"] for post in json.loads(gateway.run("read", "#a", "--json").stdout)] == ["hello"]


@pytest.mark.parametrize("option", ["--id", "--file", "--thread"])
def test_an_option_without_its_value_sends_nothing(gateway, option):
    result = gateway.run("send", "#a", "hello", option, check=False)
    assert (result.returncode, "requires an argument" in result.stderr) == (2, True)
