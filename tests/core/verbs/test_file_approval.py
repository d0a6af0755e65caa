"""An agent's hidden file or private key is sent only with the owner's approval, given in private."""

import base64
import json
import random
from pathlib import Path

import pytest

from tieline.verbs.private_keys import contains_private_key

GROUP = {"chat": "team", "group": True, "mentioned": True}
RANDOM_BYTES = random.Random(1).randbytes(96)
BODY = base64.encodebytes(RANDOM_BYTES).decode()


def format_pem(label, headers=""):
    return f"-----BEGIN {label}-----\n{headers}{BODY}-----END {label}-----\n"


PEM_KEY = format_pem("OPENSSH PRIVATE KEY")


@pytest.fixture
def group_turn(chat, agent):
    chat.sync()
    chat.say("hold", **GROUP)
    return agent.held()


def write_file(gateway, name, text="content"):
    (path := gateway.work / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_a_hidden_file_or_a_private_key_is_not_sent_to_a_group_unasked(gateway, chat, group_turn):
    for name in (".env.local", ".ssh/id_ed25519", "app/.aws/credentials", "local.conf"):
        write_file(gateway, name)
    write_file(gateway, "notes.txt", PEM_KEY)
    (gateway.work / "link.txt").symlink_to(".env.local")
    (gateway.work / "keys").symlink_to(".ssh")
    (gateway.work / ".npmrc").symlink_to("local.conf")
    names = [".env.local", ".ssh/id_ed25519", "app/.aws/credentials", "notes.txt", "link.txt", ".npmrc"]
    for name in [*names, "keys/id_ed25519"]:
        result = gateway.call("send", group_turn, address="here", file=name)
        question = chat.expect("wants to send", chat="42")
        assert "chat:team" in question["text"] and str((gateway.work / name).resolve()) in question["text"]
        chat.click(question, "Don't send")
        assert result().data["state"] == "rejected"
    assert not chat.ops("send_file") and not chat.texts("team")
    assert gateway.call("send", group_turn, address="here", file="./app/../local.conf")().ok


def test_the_approved_content_is_sent_even_if_the_file_changes_and_the_call_times_out(
    gateway, chat, group_turn
):
    path = write_file(gateway, ".gitignore", "approved")
    result = gateway.call("send", group_turn, address="here", file=".gitignore")
    question = chat.expect("wants to send", chat="42")
    result.hang_up()
    path.write_text("replaced")
    chat.click(question, "Send")
    assert Path(chat.expect(".gitignore", chat="team")["path"]).read_text() == "approved"


@pytest.mark.parametrize("address", ["here", "@owner", "chat:news"])
def test_approvals_auto_does_not_skip_the_question(gateway, agent, address):
    gateway.write("tieline.toml", 'approvals = "auto"\npublish = ["chat:news"]')
    chat = gateway.add_channel()
    gateway.start()
    chat.say("hold")
    write_file(gateway, "deploy", PEM_KEY)
    result = gateway.call("send", agent.held(), address=address, file="deploy")
    chat.expect("holds a private key", chat="42")
    gateway.wait_until_delivered()
    assert not chat.ops("send_file")
    chat.say("yes")
    assert result().data["state"] == "delivered"


def test_with_no_private_chat_the_file_is_refused(gateway, chat, agent):
    chat.say("hold", **GROUP)
    write_file(gateway, ".env.local")
    result = gateway.call("send", agent.held(), address="here", file=".env.local")()
    assert not result.ok and "no private chat" in result.text and not chat.ops("send_file")


def test_an_unanswered_question_sends_nothing(gateway, agent):
    gateway.write("tieline.toml", "[limits]\nquestion_minutes = 0.005")
    chat = gateway.add_channel()
    gateway.start()
    chat.say("hold")
    write_file(gateway, ".env.local")
    result = gateway.call("send", agent.held(), address="here", file=".env.local")()
    assert result.data["state"] == "unanswered" and not chat.ops("send_file")


def test_a_guest_turn_needs_approval_even_without_approve_replies(gateway, agent):
    settings = '[channels.chat]\nguests = [8]\nguest_persona = "desk"\napprove_replies = false'
    gateway.write("tieline.toml", settings)
    gateway.write("personas/desk/PERSONA.md", "---\ncwd: .\n---\nHelp people.")
    gateway.write("personas/desk/.netrc", "content")
    chat = gateway.add_channel(buttons=True)
    gateway.start()
    chat.sync()
    agent.holds_all = True
    chat.say("Hello", sender="8", chat="8")
    result = gateway.call("send", agent.held(), address="here", file=".netrc")
    question = chat.expect("wants to send", chat="42")
    assert not chat.ops("send_file")
    chat.click(question, "Send")
    assert result().ok and chat.expect(".netrc", chat="8")


def test_two_approved_calls_with_one_id_send_once(gateway, chat, group_turn):
    write_file(gateway, ".gitignore")
    results = [gateway.call("send", group_turn, address="here", file=".gitignore", id="x") for _ in range(2)]
    question = chat.expect("wants to send")
    chat.sync()
    chat.click(question, "Send")
    chat.click(chat.expect("wants to send"), "Send")
    assert all(result().ok for result in results) and len(chat.ops("send_file")) == 1


def test_the_owner_and_a_workspace_in_a_hidden_home_need_no_approval(gateway, agent):
    gateway.home = gateway.home.with_name(".tieline")
    gateway.env["TIELINE_HOME"] = str(gateway.home)
    chat = gateway.add_channel()
    gateway.start()
    chat.say("hold")
    turn = agent.held()
    gateway.write(name := f"workspaces/{turn.token.partition('.')[0]}/draft.md", "draft")
    assert gateway.call("send", turn, address="here", file=str(gateway.home / name))().ok
    assert gateway.call("send", address="@owner", file=str(write_file(gateway, ".key", PEM_KEY)))().ok


@pytest.mark.parametrize(
    "content",
    [
        format_pem("PRIVATE KEY").encode(),
        format_pem("RSA PRIVATE KEY", "Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n").encode(),
        format_pem("PGP PRIVATE KEY BLOCK", "\n").encode(),
        PEM_KEY.encode("utf-16"),
        json.dumps({"private_key": PEM_KEY}).encode(),
        *(base64.b64encode(f"{' ' * shift}{PEM_KEY}".encode()) for shift in range(3)),
        b"PuTTY-User-Key-File-3: ssh-ed25519\r\nEncryption: none",
        b"AGE-SECRET-KEY-1" + b"Q" * 58,
        b"[Interface]\nPrivateKey = " + base64.b64encode(RANDOM_BYTES[:32]),
        json.dumps({"kty": "OKP", "d": "A" * 43}).encode(),
        bytes.fromhex("302e020100300506032b657004220420") + RANDOM_BYTES[:32],
    ],
    ids=lambda content: ascii(content[:24]),
)
def test_a_private_key_is_recognized_by_its_content(content):
    assert contains_private_key(content)


@pytest.mark.parametrize(
    "text",
    [format_pem("PUBLIC KEY"), format_pem("CERTIFICATE"), 'if "-----BEGIN PRIVATE KEY-----" in text:', ""],
)
def test_public_keys_and_source_code_are_not_private_keys(text):
    assert not contains_private_key(text.encode())
