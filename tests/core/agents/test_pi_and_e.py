import json

import pytest

from tests.fakes.agents.rig import Owner, fake, steps
from tieline.agents.api import Attachment, Notice, Prompt, Usage
from tieline.errors import Problem

PI, E = fake("pi"), fake("e")


@pytest.mark.parametrize(
    ("agent", "method", "dialog", "answer", "reply"),
    [
        (PI, "confirm", {}, "No", {"confirmed": False}),
        (PI, "input", {}, "Pat", {"value": "Pat"}),
        (PI, "editor", {"prefill": "Draft"}, None, {"cancelled": True}),
        (E, "ui.confirm", {}, "No", {"confirmed": False}),
        (E, "ui.select", {"options": [{"label": "One", "value": 1}]}, "One", {"value": 1, "label": "One"}),
        (E, "ui.input", {}, "Pat", {"text": "Pat"}),
        (E, "ui.novelty", {}, None, {"cancelled": True}),
    ],
    ids=lambda value: value.partition(":")[0] if isinstance(value, str) else "",
)
async def test_dialogs(rig, agent, method, dialog, answer, reply):
    owner = await rig.turn(
        steps(["report", method, {"title": "Well?", **dialog}]), Owner(answer), agent=agent
    )
    assert json.loads(owner.text) == reply


async def test_a_dialog_is_withdrawn_when_pi_stops_waiting(rig):
    owner = await rig.turn(steps(["report", "input", {"title": "Quick!", "timeout": 10}]), agent=PI)
    assert json.loads(owner.text) == {"cancelled": True}


async def test_a_secret_is_not_asked_for_in_a_chat(rig):
    owner = await rig.turn(steps(["report", "ui.input", {"title": "Key?", "secret": True}]), agent=E)
    assert (owner.questions, len(owner.heard(Notice))) == ([], 1)


@pytest.mark.parametrize(
    ("quirks", "complaint"), [({"commands": []}, "did not load the extension"), ({"old": True}, "too old")]
)
async def test_a_pi_that_might_not_ask_is_not_used(rig, quirks, complaint):
    rig.quirks(**quirks)
    with pytest.raises(Problem, match=complaint):
        await rig.turn("Hi.", agent=PI)


async def test_pi_may_be_allowed_a_tool_for_one_session(rig):
    twice = steps(["permit", "ls"], ["permit", "pwd"])
    assert (await rig.turn(twice, Owner("allow_always"), agent=PI)).text == "allowedallowed"
    assert (await rig.turn(twice, Owner(None, None), key="b", agent=PI)).text == "refusedrefused"


async def test_a_command_that_pi_handles_ends_the_turn(rig):
    owner = await rig.turn("/review", agent=PI)
    assert (owner.ending, list(owner.session.commands)) == ("done", ["review"])


async def test_steering_that_comes_too_late_for_pi_still_runs(rig):
    owner = await rig.begin(["say", "First."], ["overlook_steering"], agent=PI)
    assert await owner.session.steer(" Second.")
    await owner.turn
    assert owner.text == "First. Second."


async def test_trust_and_bounds_reach_pi(rig):
    flags = {"--approve", "--no-tools", "--no-session"}
    await rig.turn("Hi.", agent=PI)
    assert not flags & set(json.loads((rig.stage / "arguments.json").read_text()))
    await rig.turn("Hi.", agent=PI, trusted=True, tools="none", save=False)
    assert flags <= set(json.loads((rig.stage / "arguments.json").read_text()))


async def test_e_is_told_to_trust_a_folder_only_once_the_owner_does(rig):
    rig.quirks(untrusted=True)
    with pytest.raises(Problem, match="only in folders that you trust"):
        await rig.turn("Hi.", agent=E)
    assert (await rig.turn("Hi.", agent=E, trusted=True)).text == "Hi."


async def test_bounds_reach_e(rig):
    assert (await rig.turn("Hi.", agent=E, tools="none", save=False)).session.id is None
    assert rig.received("session.create") == [{"cwd": str(rig.work), "save": False, "tool_mode": "none"}]


async def test_e_gets_instructions_once_and_reports_cost_and_sessions(rig):
    assert (await rig.turn("Hi.", agent=E, instructions="Be brief.")).text == "Be brief.\n\nHi."
    owner = await rig.turn("Hi.", agent=E, instructions="Be brief.")
    assert (owner.text, owner.heard(Usage)) == ("Hi.", [Usage(7, 3, 0.25, "USD")])
    assert [past.id for past in await owner.session.past_sessions()] == [owner.session.id]


@pytest.mark.parametrize(("model", "inline"), [("fake/small", False), ("fake/large", True)])
async def test_e_gets_images_only_for_a_model_that_sees(rig, model, inline):
    await rig.turn(Prompt("Look.", [Attachment(rig.work / "a", "a", "image/png")]), agent=E, model=model)
    assert ("images" in rig.received("session.prompt")[0]) == inline


@pytest.mark.parametrize(
    ("tool", "path", "outcome"),
    [
        ("read", "work/a.py", "allowed"),
        ("ls", None, "allowed"),
        ("mcp__tieline__send", None, "allowed"),
        ("read", "../a.py", "refused"),
        ("find", "~", "refused"),
        ("read", "home/.env", "refused"),
        ("grep", None, "refused"),
        ("mcp__tieline__docs__send", None, "refused"),
    ],
)
async def test_pi_looks_unasked_only_inside_its_folder(rig, tmp_path, tool, path, outcome):
    owner = await rig.turn(steps(["use", tool, {"path": path}]), Owner(None), agent=fake("pi"), cwd=tmp_path)
    assert (owner.text, bool(owner.questions)) == (outcome, outcome == "refused")


async def test_the_end_of_an_extensions_run_does_not_end_pis_turn(rig):
    rig.quirks(extension_was_running=True)
    owner = await rig.turn(steps(["permit", "make"]), Owner("allow_once"), agent=fake("pi"))
    assert owner.text == "allowed"
