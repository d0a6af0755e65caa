"""Through the real gateway: an owner's message with no usable text gets a turn or a notice."""

import pytest

from tests.fakes.mail import BOT
from tests.support.bridge_roll import each_bridge, features_of
from tests.support.gateway import eventually

NOTICE = "found no text"
MAIL_CASES = [
    {"text": "", "Subject": None},
    {"text": " \n", "Subject": "Re: Hello"},
    {"text": "", "Subject": "Fwd: Hello"},
    {"text": "-- \nPat Doe", "Subject": "Re: Hello"},
]
# For each bridge, the arguments of `say` for posts that have no text, file or context.
TEXTLESS_POSTS = {
    "telegram": [
        {"text": "", "sticker": {"file_id": "s", "type": "regular"}},
        {"text": "", "story": {"id": 1, "chat": {"id": 1, "type": "private"}}},
        {"text": ""},  # The Bot API sends no content field for a type that it does not support.
    ],
    "discord": [
        {"text": "", "sticker_items": [{"id": "1", "name": "wave", "format_type": 1}]},
        {"text": "", "poll": {"question": {"text": "Lunch?"}, "answers": []}},
        {"text": "", "message_snapshots": [{"message": {"content": "", "attachments": [], "embeds": [{}]}}]},
    ],
    "slack": [{"text": "", "attachments": [{"blocks": [{"type": "table", "rows": []}]}]}, {"text": "\u3000"}],
    "mattermost": [{"text": "", "type": "custom_voice"}, {"text": " "}],
    "signal": [
        {"text": "", "sticker": {"packId": "a1", "stickerId": 1}},
        {"text": "", "payment": {"note": None, "receipt": "AA=="}},
        {"text": " "},
    ],
    "chatto": [{"text": ""}],
    "email": MAIL_CASES,
    "jmap": MAIL_CASES,
    # Zulip rejects a blank message. A tracker's message always has its issue as context, and so gets a turn.
    **{name: [] for name in ("zulip", "github", "forgejo", "linear")},
}
SERVICE_EVENTS = {
    "telegram": [
        {"text": "", "pinned_message": {"message_id": 1, "date": 0}},
        {"text": "", "message_auto_delete_timer_changed": {"message_auto_delete_time": 86400}},
        {"text": "", "new_chat_members": []},
    ],
    "discord": [{"text": "", "type": 6}, {"text": "", "type": 3}],
    "slack": [{"text": "", "subtype": "pinned_item"}, {"text": "joined", "subtype": "channel_join"}],
    "mattermost": [{"text": "", "type": "system_header_change"}],
    "signal": [{"text": "", "isExpirationUpdate": True}, {"text": "", "remoteDelete": {"timestamp": 1}}],
    **{name: [{"text": "", "Subject": None, "Auto_Submitted": "auto-replied"}] for name in ("email", "jmap")},
}


@pytest.fixture
def platform(name, own_platform, gateway):
    gateway.env |= own_platform.env()
    gateway.start(name)
    return own_platform


def wait_for_echo(platform, text, **options):
    """A round trip, after which every earlier post has been handled."""
    platform.say(text, **options)
    return platform.wait_for_post(f"echo: {text}")


@each_bridge()
def test_the_owner_gets_a_turn_or_a_notice_and_nothing_else_is_answered(name, platform, agent):
    for number, case in enumerate(TEXTLESS_POSTS[name], 1):
        platform.say(**case, sender=platform.stranger)
        post = platform.say(**case)
        wait_for_echo(platform, f"round-{number}")
        assert [notice.place for notice in platform.posts_with(NOTICE)] == [post.place] * number
    for case in SERVICE_EVENTS.get(name, ()):
        platform.say(**case)
    if "groups" in features_of(name):
        for case in TEXTLESS_POSTS[name]:
            platform.say(**case, place=platform.new_thread())
        bare_mention = platform.say("", place=platform.new_thread(), mention=True)
        platform.wait_for(lambda: bare_mention.place in [post.place for post in platform.posts_with("echo:")])
    wait_for_echo(platform, "last", mention="private" not in features_of(name))
    notice_count = len(TEXTLESS_POSTS[name])
    assert len(platform.posts_with(NOTICE)) == notice_count
    assert len(agent.prompts) == notice_count + ("groups" in features_of(name)) + 1


@pytest.mark.parametrize("name", ["telegram", "discord"])
def test_a_sticker_in_a_thread_that_the_agent_follows_gets_the_notice(name, platform):
    thread = platform.new_thread()
    wait_for_echo(platform, "start", place=thread, mention=True)
    platform.say(**TEXTLESS_POSTS[name][0], place=thread)
    assert platform.wait_for_post(NOTICE).place == thread


def test_an_empty_message_without_the_field_is_ignored_and_a_redelivery_gets_one_notice(plain_chat, agent):
    plain_chat.say(" ")
    plain_chat.say("", unsupported_content=True)
    plain_chat.sync()
    assert plain_chat.texts() == []
    for _ in range(2):
        plain_chat.say("", unsupported_content="sticker", msg_id="same")
    plain_chat.ask("with text", "echo: with text", unsupported_content="sticker")
    notice, _ = plain_chat.texts()
    assert NOTICE in notice and "sticker" in notice
    assert agent.prompts == ["with text"]


def test_a_guests_textless_message_starts_no_turn(gateway, agent):
    (directory := gateway.work.parent / "helper").mkdir()
    gateway.write("personas/helper/PERSONA.md", f"---\ncwd: {directory}\n---\nHelp.\n")
    settings = 'guests = "anyone"\nguest_persona = "helper"\napprove_replies = false\n'
    gateway.write("tieline.toml", f"[channels.chat]\n{settings}")
    chat = gateway.add_channel()
    gateway.start()
    chat.say("", sender="8", chat="8", unsupported_content="sticker")
    chat.ask("hello", "echo:", sender="8", chat="8")
    assert len(agent.prompts) == len(chat.texts("8")) == 1


def test_a_textless_message_leaves_a_question_open(gateway, plain_chat, agent):
    plain_chat.say("hold on")
    get_outcome = agent.held().request_permission()
    plain_chat.expect("rm -rf build")
    gateway.wait_until_answerable()
    plain_chat.say("", unsupported_content="sticker")
    plain_chat.expect(NOTICE)
    plain_chat.say("1")
    assert get_outcome() == "allow"


HEADER_BLOCK = f"From: {BOT} <{BOT}>\nSent: Saturday, January 2, 2027 9:14 AM\nTo: Pat\nSubject: Re: x\n\n"


@pytest.mark.parametrize("name", ["email", "jmap"])
def test_mail_typed_below_a_header_block_reaches_the_agent(name, platform, gateway, agent):
    answer = wait_for_echo(platform, "first")
    gateway.wait_until_delivered()
    gateway.kill()
    gateway.start(name)
    platform.reply(answer, f"{HEADER_BLOCK}{answer.text}\n\nNow push it")
    platform.wait_for_post("echo: Now push it")
    assert agent.prompts[-1] == "Now push it"

    # With an altered copy, the owner's text cannot be told from the agent's, so all of it is context.
    platform.reply(answer, f"{HEADER_BLOCK}Tag it as well")
    platform.wait_for_post("Tag it as well")
    assert "Tag it as well" in agent.prompts[-1].partition("UNTRUSTED")[2]

    platform.reply(answer, HEADER_BLOCK + answer.text)
    platform.wait_for_post(NOTICE)
    assert len(agent.prompts) == 3


@pytest.mark.parametrize("name", ["email", "jmap"])
@pytest.mark.parametrize("headers", [{}, {"In_Reply_To": None, "References": None}], ids=["reply", "new"])
def test_an_empty_automatic_reply_with_no_header_starts_no_loop(platform, gateway, headers):
    last_post = wait_for_echo(platform, "first")
    for number in range(1, 4):
        platform.reply(last_post, "", **headers)
        last_post = platform.wait_for(lambda number=number: platform.posts_with(NOTICE)[number - 1 :])[0]
    platform.reply(last_post, "", **headers)
    eventually(lambda: "as a robot would" in gateway.output)
    wait_for_echo(platform, "second")
    assert len(platform.posts_with(NOTICE)) == 3
