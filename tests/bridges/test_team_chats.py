"""What the team chats share beyond the contract: a whole thread through the real gateway, and TLS."""

import ssl

import pytest
import trustme

from tests.support.bridge_process import BridgeProcess
from tests.support.bridge_roll import each_bridge, fake_of, features_of
from tests.support.gateway import eventually


@each_bridge("private", "threads", "read", "react", "stop_sign", "closed", "can_edit")
def test_a_thread_from_mention_to_archive(name, own_platform, gateway, agent):
    platform = own_platform
    gateway.env |= platform.env()
    gateway.start()
    gateway.wait_for_log(f"{name}: running")
    platform.say("in private")
    assert platform.wait_for_post("echo: in private").place == platform.private_chat(platform.owner)

    thread = platform.new_thread()
    platform.say("the build is red", place=thread, sender=platform.stranger)
    platform.say("look at that", place=thread, mention=True)
    assert platform.wait_for_post("look at that").place == thread
    assert "the build is red" in agent.prompts[-1].partition("UNTRUSTED")[2]
    platform.say("and then", place=thread)
    platform.wait_for_post("echo: and then")

    platform.say("may I join", place=thread, sender=platform.stranger, mention=True)
    platform.say("to a colleague", place=thread)
    held = platform.say("now hold on", place=thread, mention=True)
    turn = agent.held()
    assert len(agent.prompts) == 4
    assert all(words in turn.text for words in ("may I join", "to a colleague"))
    assert "the build is red" not in turn.text

    outcome = turn.request_permission("rm -rf build")
    question = platform.wait_for_post("rm -rf build")
    if "buttons" in features_of(name):
        platform.wait_for(lambda: len(question.options) == 3)
        platform.click(question, "Allow", sender=platform.stranger)
        platform.click(question, "Reject")
    else:
        gateway.wait_until_answerable()
        platform.say("1", place=thread, sender=platform.stranger)
        platform.say("3", place=thread)
    assert outcome() == "reject"

    seen = platform.wait_for(lambda: list(held.reactions))
    platform.stop_sign(held)
    eventually(lambda: turn.ended)
    platform.wait_for(lambda: len(held.reactions) == 1 and held.reactions != seen)
    gateway.wait_until_delivered()
    platform.archive(thread)
    eventually(
        lambda: gateway.query(
            "SELECT 1 FROM inbox WHERE CAST(request AS TEXT) LIKE '%/new%' AND state = 'done'"
        )
    )
    assert not [secret for secret in platform.secrets if secret in gateway.output]


@pytest.mark.parametrize("name", ["discord", "slack"])
def test_tls_is_verified(name, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(trusted := tmp_path / "authority.pem")
    with fake_of(name)(context) as platform:
        with BridgeProcess.bundled(name, tmp_path, platform.env()) as wary:
            assert "CERTIFICATE_VERIFY_FAILED" in wary.event("health")["detail"]
        with BridgeProcess.bundled(
            name, tmp_path, platform.env() | {"SSL_CERT_FILE": str(trusted)}
        ) as bridge:
            bridge.event("ready")
            platform.wait_until_listening()
            platform.say("sealed")
            bridge.event("message", text="sealed")


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("discord", {"attachments": [{}]}),
        ("mattermost", {"metadata": {"files": [{}]}}),
        ("slack", {"files": [7]}),
        ("zulip", {"display_recipient": None}),
    ],
)
def test_an_unreadable_post_is_reported_and_hides_none_after_it_in_a_catch_up(own_platform, start, damage):
    first = start()
    first.event("ready")
    first.kill()
    own_platform.forget_sessions()
    own_platform.say("unreadable").raw.update(damage)
    own_platform.say("later")
    second = start()
    second.event("message", text="later")
    assert not second.events("message", text="unreadable")
    assert "could not read" in second.event("gap")["detail"]
