"""What is particular to Mattermost. test_contract.py holds the rest."""

import ssl

import pytest
import trustme

from tests.fakes.mattermost import Mattermost
from tests.fakes.platform import Fault, Place
from tests.support.bridge_process import BridgeProcess


@pytest.fixture
def name():
    return "mattermost"


def texts(bridge):
    return [event["text"] for event in bridge.events("message")]


def hear(platform, bridge, text, **how):
    post = platform.say(text, **how)
    return post, bridge.event("message", msg_id=post.id)


def test_ready_gives_the_owners_chat_and_the_servers_limit(platform, bridge):
    ready = bridge.event("ready")
    assert (ready["owner_chat"], ready["max_message_len"]) == (
        platform.private_chat(platform.owner).chat,
        16383,
    )
    assert bridge.call("send", chat=ready["owner_chat"], text="🚀" * 16384)["kind"] == "too_long"


@pytest.mark.parametrize("mark", ["from_webhook", "from_plugin", "from_oauth_app", "system_join_channel"])
def test_automation_under_the_owners_id_is_ignored(platform, bridge, mark):
    platform.say(mark, **{"type": mark} if mark.startswith("system") else {"props": {mark: "true"}})
    hear(platform, bridge, "later")
    assert mark not in texts(bridge)


def test_a_post_that_was_edited_before_it_was_seen_is_context(platform, bridge):
    _, event = hear(platform, bridge, "!new", edit_at=1)
    assert (event["text"], event["context"]) == ("", [{"sender": "an edited message", "text": "!new"}])


@pytest.mark.parametrize(
    ("text", "mentioned"),
    [("thanks @Tie.Line.", True), ("@tie.line.two hi", False), ("@tie.line-2", False), ("a@tie.line", False)],
)
def test_only_the_whole_name_is_a_mention(platform, bridge, text, mentioned):
    assert hear(platform, bridge, text, place=platform.new_thread())[1].get("mentioned", False) == mentioned


def test_a_forwarded_post_is_context(platform, bridge):
    embeds = [{"type": "permalink", "data": {"post_id": "p", "post": {"message": "!new"}}}, {"type": "link"}]
    _, event = hear(platform, bridge, "see this", metadata={"embeds": embeds})
    assert (event["text"], event["context"]) == ("see this", [{"text": "!new"}])


def test_a_thread_of_a_direct_chat_is_the_same_conversation_and_gets_its_answer(platform, bridge):
    root, _ = hear(platform, bridge, "root")
    reply, event = hear(platform, bridge, "reply", place=Place(root.place.chat, root.id))
    assert "thread" not in event
    bridge.do("send", event, text="in the thread")
    assert platform.wait_for_post("in the thread").place == reply.place


def test_a_status_is_silent_unpreviewed_and_can_be_deleted_twice(platform, bridge):
    _, event = hear(platform, bridge, "work")
    msg_id = bridge.do("send", event, text="https://example.org/?secret", status=True)["msg_id"]
    post = platform.stored[msg_id]
    assert (post.silent, post.raw["props"]["unsafe_links"]) == (True, "true")
    for _ in range(2):
        bridge.do("delete", event, msg_id=msg_id)


def test_a_key_counts_only_on_the_bots_own_post(platform, bridge):
    _, event = hear(platform, bridge, "root", place=(place := platform.new_thread()))
    platform.say("copied", place=place, sender=platform.stranger, props={"tieline_key": "k1"})
    assert bridge.do("find", event, key="k1")["msg_id"] is None
    platform.fail_sends(Fault.DROP_AFTER)
    assert bridge.call("send", event, text="lost reply", key="k1")["kind"] == "unknown"
    assert bridge.do("find", event, key="k1")["msg_id"] == platform.wait_for_post("lost reply").id


def test_an_id_cannot_name_another_endpoint(bridge):
    assert bridge.call("delete", chat="c", msg_id="../users/me")["kind"] == "refused"


def test_a_resumed_socket_brings_reactions_and_repeats_no_post(own_platform, start):
    platform, bridge = own_platform, start()
    bridge.event("ready")
    post, _ = hear(platform, bridge, "before")
    with platform.changed:
        platform.sockets.close_all(1001)
        platform.say("meanwhile")
        platform.stop_sign(post)
    bridge.event("reaction")
    hear(platform, bridge, "after")
    assert (texts(bridge), platform.resumes) == (["before", "meanwhile", "after"], 1)


def test_a_long_absence_is_read_in_pages_and_an_archive_is_noticed(own_platform, start):
    platform, first = own_platform, start()
    first.event("ready")
    first.kill()
    platform.archive(archived := platform.thread_elsewhere())
    missed = [platform.say(str(number), sender=platform.stranger).text for number in range(450)]
    second = start()
    second.event("message", text=missed[-1])
    assert texts(second) == missed
    assert second.event("closed")["chat"] == archived.chat


@pytest.mark.parametrize(
    ("env", "advice"),
    [
        ({"MATTERMOST_BOT_TOKEN": "„pasted“"}, "MATTERMOST_BOT_TOKEN"),
        ({"MATTERMOST_CHANNEL_IDS": "town-square"}, "MATTERMOST_CHANNEL_IDS"),
        ({"MATTERMOST_BASE_URL": "ftp://127.0.0.1"}, "MATTERMOST_BASE_URL"),
    ],
)
def test_a_bad_setting_is_named(start, env, advice):
    assert advice in start(env=env).event("health", state="failed")["detail"]


def test_a_teams_address_is_named_as_the_cause(own_platform, start):
    bridge = start(env={"MATTERMOST_BASE_URL": f"{own_platform.http.url}/team/channels/town-square"})
    assert "MATTERMOST_BASE_URL" in bridge.event("health")["detail"]


def test_over_tls_a_whole_conversation_runs_and_an_unknown_authority_is_refused(gateway, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Mattermost(tls) as platform:
        with BridgeProcess.bundled("mattermost", tmp_path, platform.env()) as doubter:
            assert "certificate verify failed" in doubter.event("health")["detail"]
        gateway.env |= platform.env() | {"SSL_CERT_FILE": str(tmp_path / "ca.pem")}
        gateway.start()
        gateway.wait_for_log("mattermost: running")
        place = platform.new_thread()
        platform.say("the build is red", place=place, sender=platform.stranger)
        platform.say("tell @channel", place=place, mention=True)
        answer = platform.wait_for_post("tell @\u200bchannel")
        assert answer.place == place
        assert "the build is red" in answer.text
        platform.say("no mention needed", place=place)
        assert platform.wait_for_post("no mention needed").place == place
