import asyncio
import json

import pytest

from tests.fakes.agents.rig import Owner, fake, steps, until
from tieline.agents.api import Attachment, Notice, Plan, Prompt, Step, Tool, Usage
from tieline.errors import Problem

INTERNAL = {"code": -32603, "message": "Internal error"}


def first_blocks(rig):
    return [params["prompt"][0]["text"] for params in rig.received("session/prompt")]


def install(rig, program):
    """Put the fake agent on the PATH under a preset's name."""
    path = rig.stage / program
    path.write_text(f"#!/bin/sh\nexec {fake('acp').removeprefix('acp:')}\n")
    path.chmod(0o755)
    rig.env["PATH"] = str(rig.stage)


async def test_a_missing_login_names_the_command(rig):
    install(rig, "codex-acp")
    rig.quirks(refuses={"session/new": {"code": -32000, "message": "Sign in"}})
    with pytest.raises(Problem, match=r"(?s)`codex` is not logged in.*Run `codex login`"):
        await rig.turn("Hi.", agent="codex")


async def test_a_rate_limit_is_not_taken_for_a_missing_login(rig):
    with pytest.raises(Problem, match="reported an error"):
        await rig.turn(steps(["fail", "Rate limit reached for this API key"]))


async def test_bounds_reach_an_agent_that_honours_them(rig):
    install(rig, "claude-agent-acp")
    await rig.turn("Hi.", agent="claude", tools="none", save=False, mcp_command=["tieline", "mcp"])
    [params] = rig.received("session/new")
    options = params["_meta"]["claudeCode"]["options"]
    assert (options["tools"], options["persistSession"], params["mcpServers"]) == ([], False, [])


@pytest.mark.parametrize("bound", [{"tools": "none"}, {"save": False}])
async def test_bounds_are_refused_for_an_agent_that_cannot(rig, bound):
    with pytest.raises(Problem, match="cannot honour"):
        await rig.turn("Hi.", **bound)


@pytest.mark.parametrize("listing", [{}, {"list": {}}])
async def test_a_passing_failure_does_not_throw_history_away(rig, listing, monkeypatch):
    monkeypatch.setattr("tieline.agents.acp.process.REOPEN_PAUSES", [0, 0])
    offers = {"sessionCapabilities": {"resume": {}, **listing}}
    session = (await rig.turn(steps(["remember", "Plums."]))).session
    await rig.restart()
    busy = {"code": -32603, "message": "Internal error: model not found, database is locked"}
    rig.quirks(offers=offers, refuses={"session/resume": busy})
    with pytest.raises(Problem, match="database is locked"):
        await rig.turn("Hi.", resume=session.id)
    assert len(rig.received("session/resume")) == 3
    rig.quirks(offers=offers)
    assert (await rig.turn(steps(["recall"]), resume=session.id)).text == "Plums."


@pytest.mark.parametrize(
    "quirks",
    [
        {"lost": {**INTERNAL, "data": {"details": 'Invalid session identifier "lost".'}}},
        {"lost": {"code": -32602, "message": "Unknown sessionId: lost"}},
        {"lost": INTERNAL, "offers": {"loadSession": True, "sessionCapabilities": {"list": {}}}},
        {"offers": {}},
    ],
)
async def test_each_way_to_say_that_history_is_gone(rig, quirks):
    rig.quirks(**quirks)
    assert not (await rig.turn("Hi.", resume="lost")).session.resumed


async def test_instructions_go_before_the_first_prompt_that_is_no_command(rig):
    for text in ("/review all", "/etc/hosts is empty", "More."):
        session = (await rig.turn(text, instructions="Be brief.", briefing="In a chat.")).session
        assert (session.id is None) == (text == "/review all")
    await rig.restart()
    await rig.turn("Again.", instructions="Be brief.", resume=session.id)
    assert first_blocks(rig) == ["/review all", "Be brief.\n\n/etc/hosts is empty", "More.", "Again."]
    assert "In a chat." not in json.dumps(rig.received("session/prompt"))


async def test_the_briefing_is_embedded_once_where_that_is_taken(rig):
    rig.quirks(offers={"promptCapabilities": {"embeddedContext": True}})
    for _ in range(2):
        await rig.turn("Hi.", briefing="In a chat.")
    first, second = (params["prompt"][1:] for params in rig.received("session/prompt"))
    assert (first[0]["resource"]["text"], second) == ("In a chat.", [])


@pytest.mark.parametrize("takes", [True, False])
async def test_images_and_sound_go_inline_only_where_they_are_taken(rig, takes):
    rig.quirks(offers={"promptCapabilities": {"image": takes, "audio": takes}})
    path = rig.work / "file"
    path.write_bytes(b"hi")
    files = [Attachment(path, "file", mime) for mime in ("image/png", "image/svg+xml", "audio/ogg")]
    assert (await rig.turn(Prompt("Look.", files))).session.takes_audio == takes
    blocks = rig.received("session/prompt")[0]["prompt"][1:]
    assert [(block["type"], block["data"]) for block in blocks] == [
        ("image", "aGk="),
        ("audio", "aGk="),
    ] * takes


async def test_banners_and_warnings_stay_out_of_the_answer(rig):
    rig.quirks(opened={"_meta": {"piAcp": {"startupInfo": "pi v1"}}})
    warning = "Warning: Model metadata for `m` not found. Defaulting to fallback metadata."
    owner = await rig.turn(
        steps(
            ["say", "pi v1"],
            ["say", warning],
            ["update", "user_message_chunk", {"content": {"type": "text", "text": "An echo."}}],
            ["update", "agent_thought_chunk", {"content": {"type": "text", "text": "Hmm."}}],
            ["update", "notice", {"severity": "warning", "title": "Quota is low."}],
            ["say", "The answer."],
        )
    )
    assert (owner.text, owner.heard(Notice)) == ("The answer.", [Notice("Quota is low.")])


async def test_two_messages_do_not_run_together(rig):
    chunks = [{"messageId": id, "content": {"type": "text", "text": text}} for id, text in ("1a", "1b", "2c")]
    owner = await rig.turn(steps(*(["update", "agent_message_chunk", chunk] for chunk in chunks)))
    assert owner.text == "ab\n\nc"


async def test_malformed_updates_are_skipped_but_a_garbled_tool_still_counts(rig):
    owner = await rig.turn(
        steps(
            ["update", "agent_message_chunk", {"content": {"type": "text", "text": 7}}],
            ["update", "plan", {"entries": None}],
            ["update", "tool_call", {"toolCallId": "t", "locations": [1]}],
            ["say", "Still here."],
        )
    )
    assert (owner.text, owner.heard(Tool)) == ("Still here.", [Tool("t", "Using a tool")])


@pytest.mark.parametrize(
    ("method", "code"), [("_vendor/unknown", -32601), ("session/request_permission", -32602)]
)
async def test_unknown_and_malformed_requests_are_refused(rig, method, code):
    assert json.loads((await rig.turn(steps(["report", method, {}]))).text)["code"] == code


async def test_cost_is_the_turns_own_even_after_a_resume(rig):
    async def cost_of(total, **spec):
        usage = {"used": 10, "size": 100, "cost": {"amount": total, "currency": "USD"}}
        owner = await rig.turn(steps(["update", "usage_update", usage]), **spec)
        return owner.heard(Usage)[0].cost, owner.session.id

    assert (await cost_of(1))[0] == 1
    cost, session_id = await cost_of(3)
    assert cost == 2
    await rig.restart()
    assert (await cost_of(7, resume=session_id, spent=3))[0] == 4


@pytest.mark.parametrize(("reason", "ending"), [("max_tokens", "limit"), ("refusal", "refusal")])
async def test_endings(rig, reason, ending):
    rig.quirks(stop_reason=reason)
    assert (await rig.turn("Hi.")).ending == ending


async def test_compacting_uses_the_agents_own_command(rig):
    rig.quirks(commands=[{"name": "compress", "description": "Shorten the history"}])
    async with rig.session() as session:
        assert session.commands == {"compress": "Shorten the history"}
        await session.compact("the tests", Owner())
    assert first_blocks(rig) == ["/compress the tests"]


@pytest.mark.parametrize("quirks", [{"steers": False}, {"refuses": {"_session/steering": INTERNAL}}])
async def test_steering_is_left_to_the_core_where_the_agent_cannot(rig, quirks):
    rig.quirks(**quirks)
    owner = await rig.begin(["say", "Working."], ["hang"])
    assert not await owner.session.steer("Left.")
    await owner.session.cancel()
    await owner.turn


async def test_a_flood_arrives_whole(rig):
    assert (await rig.turn(steps(["flood", 20_000]))).text == "x" * 20_000


async def test_against_an_agent_on_the_official_sdk(rig):
    rig.agent = fake("acp").replace(" -S ", " ").replace("acp_agent", "sdk_agent")
    spec = {"instructions": "Be brief.", "briefing": "In a chat.", "mcp_command": ["x", "mcp"], "token": "T"}
    (rig.work / "a.png").write_bytes(b"hi")
    prompt = Prompt("Go.", [Attachment(rig.work / "a.png", "a.png", "image/png")])
    owner = await rig.turn(prompt, Owner("Allow", "3"), resume="lost", **spec)
    assert owner.text == repr(["tieline", "T", "Be brief.\n\nIn a chat.", "image/png", "yes", {"count": 3}])
    assert owner.heard(Plan) == [Plan([Step("Edit", "in_progress")])]
    assert owner.questions[0].text == "Change `a.txt`?\n\n```diff\n-old\n+new\n```"

    await rig.pool.forget("a")
    owner = Owner()
    async with rig.session(resume="only", **spec) as session:
        turn = asyncio.create_task(session.prompt(Prompt("hang"), owner))
        await until(lambda: owner.text)
        await session.cancel()
        assert (await turn, owner.text, session.resumed) == ("cancelled", "Hanging.", True)


async def test_a_reused_id_does_not_show_the_last_calls_command(rig):
    call = {"toolCallId": "t", "kind": "execute", "title": "rm -r src"}
    request = {"toolCall": call, "options": [{"optionId": "no", "name": "No", "kind": "reject_once"}]}
    owner = await rig.turn(
        steps(["tool", "ls"], ["report", "session/request_permission", request]), Owner(None)
    )
    assert owner.questions[0].text == "Run this command?\n\n```sh\nrm -r src\n```"
