"""Through the real gateway: an answer whose thread is gone reaches the owner, and no wider audience."""

from urllib.parse import quote

import pytest

from tests.fakes.zulip import INACCESSIBLE_CHANNEL, NOTIFICATION_BOT
from tests.support.gateway import eventually

REFUSAL = {"ok": False, "kind": "refused", "error": "no such thread"}
on_zulip = pytest.mark.parametrize("name", ["zulip"])


@pytest.fixture
def platform(name, own_platform, gateway):
    gateway.env |= own_platform.env()
    gateway.start(name)
    return own_platform


def start_turn(platform, agent):
    request = platform.say("hold on", place=platform.new_thread(), mention=True)
    return request, request.place, agent.held()


def list_bot_posts(platform, place):
    return [post for post in platform.posts if post.place == place and not post.deleted]


def wait_for_private_post(platform, text):
    owner_chat = platform.private_chat(platform.owner)
    return platform.wait_for(
        lambda: [post for post in list_bot_posts(platform, owner_chat) if text in post.text]
    )[0]


@on_zulip
def test_nothing_is_posted_in_a_topic_that_moved_to_an_inaccessible_channel(platform, gateway, agent):
    _, topic, turn = start_turn(platform, agent)
    turn.tool("ls")
    platform.wait_for(lambda: platform.posts)
    platform.move(topic, chat=INACCESSIBLE_CHANNEL)
    platform.say("This topic was moved by Olga.", place=topic, sender=NOTIFICATION_BOT)
    platform.say("Where did it go?", place=topic, sender=platform.stranger)

    outcome = turn.request_permission("cat salaries.csv")
    wait_for_private_post(platform, "salaries.csv")
    gateway.wait_until_answerable()
    platform.say("1")
    assert outcome() == "allow"
    (gateway.work / "report.txt").write_text("confidential")
    assert not gateway.call(
        "send", turn, address="here", file=str(gateway.work / "report.txt"), timeout=30
    )().ok
    assert wait_for_private_post(platform, "[report.txt]").files == {"report.txt": b"confidential"}
    turn.end("The **total** is 7.")
    wait_for_private_post(platform, "The **total** is 7.")
    address = f"zulip:7/{quote(topic.thread.lower(), safe='')}"
    assert not gateway.call("send", address=address, text="It has no reply_to.", timeout=30)().ok
    wait_for_private_post(platform, "It has no reply_to.")
    gateway.wait_until_delivered()
    assert not list_bot_posts(platform, topic)


@on_zulip
@pytest.mark.parametrize("channel", [INACCESSIBLE_CHANNEL, "8"])
def test_a_move_while_the_gateway_is_down_is_detected(platform, gateway, agent, channel):
    _, topic, _ = start_turn(platform, agent)
    gateway.kill()
    platform.expire_queues()
    platform.move(topic, chat=channel)
    gateway.start("zulip")
    agent.held().end("The total is 7.")
    wait_for_private_post(platform, "The total is 7.")
    assert not list_bot_posts(platform, topic)


@on_zulip
def test_a_status_is_not_edited_or_reposted_after_its_request_has_moved(own_platform, start):
    platform, bridge = own_platform, start()
    bridge.event("ready")
    topic = platform.new_thread()
    request = platform.say("hi", place=topic, mention=True)
    event = bridge.event("message", text="hi")
    msg_id = bridge.do("send", event, text="Working", status=True)["msg_id"]
    platform.move(topic, chat=INACCESSIBLE_CHANNEL, only=request)
    assert bridge.call("edit", event, msg_id=msg_id, text="The total is 7", status=True)["kind"] == "refused"
    assert not platform.posts_with("total")


@on_zulip
def test_a_new_mention_under_the_old_topic_name_is_answered_there(platform, agent):
    _, topic, turn = start_turn(platform, agent)
    platform.move(topic, chat=INACCESSIBLE_CHANNEL)
    platform.say("new request", place=topic, mention=True)
    turn.end("The total is 7.")
    assert platform.wait_for_post("echo: new request").place == topic
    wait_for_private_post(platform, "The total is 7.")
    assert not [post for post in list_bot_posts(platform, topic) if "total" in post.text]


@pytest.mark.parametrize("name", ["slack", "discord", "mattermost"])
def test_the_answer_to_a_deleted_thread_goes_to_the_owner(name, platform, agent):
    request, _, turn = start_turn(platform, agent)
    platform.delete_thread(request)
    turn.end("The total is 7.")
    answer = wait_for_private_post(platform, "The total is 7.")
    platform.wait_for(lambda: platform.posts_with("The total is 7.") == [answer])


@pytest.mark.parametrize("name", ["slack"])
def test_slack_posts_nothing_in_the_channel_for_a_deleted_thread(own_platform, start, tmp_path):
    platform, bridge = own_platform, start()
    bridge.event("ready")
    (path := tmp_path / "report.txt").write_text("confidential")
    for has_event in (True, False):
        root = platform.say(f"root {has_event}", place=platform.new_thread(), mention=True)
        event = bridge.event("message", text=root.text)
        platform.delete_thread(root, has_event)
        bridge.event("message", text=platform.say(f"later {has_event}").text)
        assert bridge.call("send_file", event, path=str(path), caption="")["kind"] == "refused"
        for _ in range(2):
            assert bridge.call("send", event, text="The total is 7.")["kind"] == "refused"
    # Without the event, only the response to the first post shows that the thread is gone.
    [post] = platform.posts
    platform.wait_for(lambda: post.deleted)


def test_every_part_of_a_refused_answer_reaches_the_owner_after_one_notice(gateway):
    chat = gateway.add_channel(ready={"owner_chat": "42"}, max_message_len=200, format="html")
    chat.respond = lambda op: REFUSAL if op.get("chat") == "group" else None
    gateway.start()
    words = [f"word{number}" for number in range(60)]
    chat.say(" ".join(words), chat="group", group=True, mentioned=True)
    chat.expect("word59", "42")
    notice, *copies = (post["alt"] for post in chat.posts)
    assert "no such thread" in notice
    assert " ".join(copies).split() == ["echo:", *words]


def test_an_answer_that_the_private_chat_refuses_goes_to_another_private_chat(gateway):
    blocked, other = gateway.add_channel("blocked"), gateway.add_channel("other", ready={"owner_chat": "9"})
    blocked.respond = lambda op: REFUSAL
    gateway.start()
    blocked.say("hi")
    other.expect("no such thread", "9")
    other.expect("echo: hi", "9")


def test_a_copy_that_is_refused_too_is_not_copied_again(gateway):
    chat = gateway.add_channel(ready={"owner_chat": "42"})
    chat.respond = lambda op: REFUSAL if "echo" in op.get("text", "") else None
    gateway.start()
    chat.say("hi", chat="group", group=True, mentioned=True)
    eventually(lambda: len(gateway.query("SELECT 1 FROM outbox WHERE state = 'failed'")) == 2)
    chat.sync()
    assert [op["chat"] for op in chat.ops("send") if "echo" in op["text"]] == ["group", "42"]


def test_an_offer_that_its_chat_refuses_is_made_in_the_private_chat(gateway, agent):
    chat = gateway.add_channel(ready={"owner_chat": "42"}, buttons=True)
    chat.respond = lambda op: REFUSAL if op.get("chat") == "group" else None
    gateway.start()
    chat.say("hold on", chat="group", group=True, mentioned=True)
    agent.held().tool("make")
    eventually(lambda: gateway.query("SELECT 1 FROM inbox WHERE acted"))
    agent.die()
    chat.click(chat.expect("For `chat:group`", "42"), "Continue")
    assert "Check what is already done" in agent.held().text


def test_a_question_and_its_retry_that_every_chat_refuses_are_tried_twice(gateway, agent):
    chats = [gateway.add_channel(name, ready={"owner_chat": "42"}, buttons=True) for name in ("one", "two")]
    for chat in chats:
        chat.respond = lambda op: REFUSAL if op["op"] == "ask" else None
    gateway.start()
    chats[0].say("hold on")
    assert agent.held().request_permission()() == "reject"
    chats[1].expect_op("ask", "counts as a refusal")
    gateway.wait_until_delivered()
    assert [len(chat.ops("ask")) for chat in chats] == [2, 2]
