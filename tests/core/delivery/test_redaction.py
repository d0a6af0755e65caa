"""Secrets on each way out of a real gateway with default settings."""

import json
import re
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support.gateway import Gateway
from tests.support.projects import neighbours

BOT_ID, SECRET = "7215530981", "AAHk3vQz9XwPb7LmN2cRt5YdE8fGs1JuW0x"
PERSONA_SECRET = "q7Lw2ZxV9mKd4RtB8nHs3YcP"
GROUP = {"chat": "team", "group": True, "mentioned": True}
THIRDS = SECRET[:12], SECRET[12:24], SECRET[24:]
SPELLINGS = [
    SECRET,
    f"**{BOT_ID}**:{SECRET}",
    "{}**{}**{}".format(*THIRDS),
    "`{}`{}`{}`".format(*THIRDS),
    "{}[{}](https://example.org/a_(b)){}".format(*THIRDS),
    "{}[{}][ref]{}\n\n[ref]: https://example.org".format(*THIRDS),
    "{}<b>{}</b>{}".format(*THIRDS),
    "\u200b".join(SECRET),
    "\x1b[0m".join(THIRDS),
    "".join(f"&#{ord(character)};" for character in SECRET),
    f"[the log](https://example.org/bot{quote(f'{BOT_ID}:{SECRET}')}/getMe)",
]


def start_channel(gateway, env="", **manifest):
    gateway.write(".env", f"CHAT_TOKEN={BOT_ID}:{SECRET}\n{env}")
    manifest = {"requires_env": ["CHAT_TOKEN"], "buttons": True, "can_edit": True} | manifest
    chat = gateway.add_channel(ready={"ops": ["send_file"]}, **manifest)
    gateway.start()
    return chat


def assert_no_fragment(text, secret=SECRET):
    visible = re.sub(r"\W", "", text)
    assert not [index for index in range(len(secret) - 5) if secret[index : index + 6] in visible], text


@pytest.mark.parametrize("markup", ["plain", "markdown", "telegram_html"])
def test_a_token_is_redacted_in_the_text_as_rendered(gateway, agent, markup):
    chat = start_channel(gateway, format=markup)
    for index, spelling in enumerate(SPELLINGS):
        chat.say("hold", **GROUP)
        agent.held().end(f"Answer {index}: {spelling}")
        assert "[CHAT_TOKEN]" in chat.expect(f"Answer {index}:")["text"]
    assert_no_fragment(json.dumps(chat.heard, ensure_ascii=False))


def test_the_live_status_never_shows_a_token_that_arrives_in_deltas(gateway, agent):
    chat = start_channel(gateway)
    chat.say("hold", **GROUP)
    turn = agent.held()
    turn.say(f"The token is {SECRET[:11]}")
    chat.wait_for(lambda: any("The token is" in op.get("text", "") for op in chat.heard))
    turn.end(f"{SECRET[11:]}.")
    chat.expect("The token is [CHAT_TOKEN].")
    assert_no_fragment(json.dumps(chat.heard))


def test_a_token_is_redacted_in_questions_buttons_file_names_rooms_and_logs(gateway, agent):
    chat = start_channel(gateway)
    chat.say("hold")
    turn = agent.held()
    outcome = turn.request_permission(f"curl -u bot:{SECRET}")
    chat.click(chat.expect("curl"), "Reject")
    outcome()
    answer = gateway.call("ask", turn, address="@owner", text=f"Use {SECRET}?", choice=[SECRET, "No"])
    chat.click(chat.expect("Use [CHAT_TOKEN]?"), "[CHAT_TOKEN]")
    assert answer().data["answer"] == "[CHAT_TOKEN]"
    (gateway.work / f"{SECRET}.txt").write_text("harmless")
    assert gateway.call("send", turn, address="here", file=f"{SECRET}.txt")().ok
    assert Path(chat.expect("[CHAT_TOKEN].txt")["path"]).read_text() == "harmless"
    assert gateway.call("send", turn, address="#notes", text=SPELLINGS[2], tags=SECRET)().ok
    chat.say("hello", sender=SECRET)
    gateway.wait_for_log("not the owner")
    assert_no_fragment(json.dumps(chat.heard))
    assert_no_fragment(str(gateway.query("SELECT text, tags FROM posts")))
    assert_no_fragment((gateway.home / "logs/gateway.log").read_text())


def test_a_token_is_redacted_across_parts_in_the_long_answer_file_and_in_the_export(gateway, agent):
    chat = start_channel(gateway, max_message_len=100)
    chat.say("hold")
    agent.held().end("\n\n".join(f"{'x' * 80}{spelling}" for spelling in SPELLINGS * 2))
    answer_file = Path(chat.expect("answer.md")["path"])
    chat.say("/export")
    for path in (answer_file, Path(chat.expect("transcript.html")["path"])):
        assert "[CHAT_TOKEN]" in path.read_text()
        assert_no_fragment(path.read_text())
    assert_no_fragment("".join(chat.texts()))


def test_a_token_is_redacted_on_its_way_to_and_from_another_project(gateway, tmp_path):
    with Gateway(tmp_path / "far") as far:
        gateway.write(".env", f"CHAT_TOKEN={BOT_ID}:{SECRET}")
        far.write(".env", f"DEPLOY_TOKEN=prod:{PERSONA_SECRET}")
        neighbours(gateway, far, personas="main", authority="owner")
        result = gateway.call("ask", address="@gpu/main", text=f"hold {SPELLINGS[2]}")
        turn = far.agent.held()
        turn.end(f"Mine is {PERSONA_SECRET}")
        assert "[CHAT_TOKEN]" in turn.text and result().text == "Mine is [DEPLOY_TOKEN]"
        assert_no_fragment(turn.text)


def test_an_agent_cannot_send_a_file_with_an_encoded_token(gateway, agent):
    chat = start_channel(gateway)
    chat.say("hold", **GROUP)
    turn = agent.held()
    token = f"{BOT_ID}:{SECRET}"
    for content in (
        SECRET.encode(),
        token.encode("utf-16"),
        token.encode().hex().encode(),
        SPELLINGS[9].encode(),
    ):
        (gateway.work / "dump.txt").write_bytes(content)
        result = gateway.call("send", turn, address="here", file="dump.txt")()
        assert not result.ok and "secrets" in result.text
    assert not chat.ops("send_file")


@pytest.mark.parametrize("is_written_during_turn", [False, True])
def test_a_secret_in_the_env_of_a_persona_that_never_ran_is_redacted(gateway, agent, is_written_during_turn):
    persona = f"---\nenv:\n  DEPLOY_TOKEN: {PERSONA_SECRET}\n  PGPASSWORD: postgres\n---\nDeploy.\n"
    if not is_written_during_turn:
        gateway.write("personas/deployer/PERSONA.md", persona)
    chat = start_channel(gateway)
    chat.say("hold", **GROUP)
    turn = agent.held()
    if is_written_during_turn:
        gateway.write("personas/deployer/PERSONA.md", persona)
    turn.end(f"It uses {PERSONA_SECRET} and postgres.")
    assert chat.expect("It uses")["text"] == "It uses [DEPLOY_TOKEN] and postgres."


def test_ordinary_values_in_the_env_file_arrive_unchanged(gateway, agent):
    env = "PGPASSWORD=postgres\nJIRA_PROJECT_KEY=PAYMENTS\nMAX_THINKING_TOKENS=100000\nDB_PASSWORD=hunter22\n"
    chat = start_channel(gateway, env)
    chat.say("hold")
    turn = agent.held()
    (gateway.work / "compose.yaml").write_text("image: postgres:17\n")
    assert gateway.call("send", turn, address="here", file="compose.yaml")().ok
    turn.end("image: postgres:17 for PAYMENTS costs 1000000 EUR, hunter22")
    assert chat.expect("image")["text"] == "image: postgres:17 for PAYMENTS costs 1000000 EUR, [DB_PASSWORD]"


def test_a_weak_or_renamed_channel_credential_is_redacted_but_not_a_channel_setting(gateway):
    chat = start_channel(
        gateway,
        "CHAT_PASSWORD=1234\nWORK_LOGIN=sunshine\nCHAT_PROJECT_KEY=PAYMENTS\nCHAT_KEY_FILE=/etc/chat.pem\n",
        optional_env=["CHAT_PASSWORD", "CHAT_SECRET", "CHAT_PROJECT_KEY", "CHAT_KEY_FILE"],
        rename_env={"CHAT_SECRET": "WORK_LOGIN"},
    )
    answer = chat.ask("1234 sunshine 12345 PAYMENTS /etc/chat.pem", "echo")["text"]
    assert answer == "echo: [CHAT_PASSWORD] [WORK_LOGIN] 12345 PAYMENTS /etc/chat.pem"
