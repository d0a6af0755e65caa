"""What every driver does alike."""

import asyncio

import pytest

from tests.fakes.agents.rig import Owner, fake, steps, until
from tieline.agents import driver, turns
from tieline.agents.api import AgentDied, Attachment, Notice, Prompt, Tool, Usage
from tieline.errors import Problem

every_driver = pytest.mark.parametrize("name", ["acp", "pi", "e", "cmd"])
with_sessions = pytest.mark.parametrize("name", ["acp", "pi", "e"])
that_asks = pytest.mark.parametrize("name", ["acp", "pi"])


@pytest.fixture(autouse=True)
def _use_the_driver(rig, name):
    rig.agent = fake(name)


@every_driver
async def test_text_arrives_unchanged_and_junk_is_skipped(rig):
    owner = await rig.turn(steps(["say", "Grüße \u2028 "], ["junk"], ["say", "🚀 $HOME"]))
    assert (owner.ending, owner.text) == ("done", "Grüße \u2028 🚀 $HOME")


@every_driver
async def test_a_file_goes_by_its_path(rig):
    owner = await rig.turn(Prompt("Read it.", [Attachment(rig.work / "a.pdf", "a.pdf", "application/pdf")]))
    assert owner.text == f"Read it.\n\nAttached file: {rig.work}/a.pdf"


@every_driver
async def test_a_cancelled_turn_ends_and_the_next_runs(rig):
    owner = await rig.begin(["say", "Working."], ["hang"], ["say", "Too late."])
    await owner.session.cancel()
    await owner.turn
    assert (owner.ending, owner.text) == ("cancelled", "Working.")
    assert (await rig.turn("Next.")).text == "Next."


@every_driver
async def test_an_ignored_cancel_ends_by_force(rig, monkeypatch):
    monkeypatch.setattr(turns, "CANCEL_SECONDS", 0.01)
    owner = await rig.begin(["say", "Working."], ["ignore_everything"])
    await owner.session.cancel()
    await owner.turn
    assert owner.ending == "cancelled"
    assert (await rig.turn("Next.")).text == "Next."


@every_driver
async def test_a_turn_whose_caller_left_is_stopped_and_stays_out_of_the_next(rig):
    owner = await rig.begin(["say", "Working."], ["hang"])
    owner.turn.cancel()
    await asyncio.wait([owner.turn])
    assert (await rig.turn("Next.")).text == "Next."


@every_driver
async def test_an_error_is_quoted_without_secrets(rig):
    rig.env["SOME_API_KEY"] = "sk-0123456789"
    with pytest.raises(Problem, match=r"Overloaded for \[SOME_API_KEY\]") as raised:
        await rig.turn(steps(["fail", "Overloaded for sk-0123456789"]))
    assert not isinstance(raised.value, AgentDied)
    assert (await rig.turn("Next.")).text == "Next."


@every_driver
async def test_a_death_is_explained_and_the_next_turn_runs(rig, name):
    with pytest.raises(Problem, match=r"(?s)exited with status 3.*```\nOut of memory\n```") as raised:
        await rig.turn(steps(["die", "Out of memory"]))
    assert isinstance(raised.value, AgentDied) == (name != "cmd")
    assert (await rig.turn("Next.")).text == "Next."


@every_driver
async def test_a_missing_program_is_named(rig, name):
    with pytest.raises(Problem, match="`no-such-agent` is not installed"):
        await rig.turn("Hi.", agent=f"{name}:no-such-agent")


@every_driver
async def test_only_a_process_that_serves_one_session_gets_its_token(rig, name):
    rig.env["TIELINE_TOKEN"] = "the gateway's own"
    owner = await rig.turn(steps(["env", "TIELINE_TOKEN"]), token="mine")
    assert owner.text == ("unset" if name == "acp" else "mine")


@with_sessions
async def test_an_agent_that_cannot_start_is_not_worth_a_retry(rig, name):
    with pytest.raises(Problem, match=r"(?s)exited with status 2.*No config.*Run `sh") as raised:
        await rig.turn("Hi.", agent=f"{name}:sh -c 'echo No config; exit 2'")
    assert not isinstance(raised.value, AgentDied)


@with_sessions
@pytest.mark.parametrize("death", ["kill -9 $$", "exit 137"])
async def test_an_agent_killed_while_it_starts_is_worth_a_retry(rig, name, death):
    with pytest.raises(AgentDied, match=r"^`sh` (was killed by signal 9|exited with status 137)\.$"):
        await rig.turn("Hi.", agent=f"{name}:sh -c '{death}'")


@with_sessions
async def test_a_start_that_we_had_to_kill_is_not_worth_a_retry(rig, name, monkeypatch):
    monkeypatch.setattr(driver, "_EXIT_SECONDS", 0.01)
    with pytest.raises(Problem, match="was ended because it closed its output") as raised:
        await rig.turn("Hi.", agent=f"{name}:sh -c 'exec sleep 600 >&-'")
    assert not isinstance(raised.value, AgentDied)


@with_sessions
async def test_a_start_that_hangs_ends_by_a_deadline(rig, name, monkeypatch):
    monkeypatch.setattr(driver, "REPLY_SECONDS", 0.05)
    with pytest.raises(Problem, match="did not answer within"):
        await rig.turn("Hi.", agent=f"{name}:sh -c 'cat >/dev/null; :'")
    await until(lambda: not rig.pool.processes())


@with_sessions
async def test_a_refused_key_asks_for_a_login_and_a_fresh_process(rig):
    with pytest.raises(Problem, match=r"(?s)is not logged in.*then send your message again"):
        await rig.turn(steps(["fail", "401 Unauthorized"]))
    await until(lambda: not rig.pool.processes())


@with_sessions
async def test_tools_and_tokens_are_reported(rig):
    owner = await rig.turn(steps(["tool", "pytest\n  -q"]))
    tools = owner.heard(Tool)
    assert {tool.title for tool in tools} == {"Running: pytest -q"}
    assert (tools[0].finished, tools[-1].finished) == (False, True)
    assert [(usage.input_tokens, usage.output_tokens) for usage in owner.heard(Usage)] == [(7, 3)]


@with_sessions
async def test_history_survives_a_restart_and_is_not_replayed(rig):
    first = (await rig.turn(steps(["remember", "Plums."]))).session
    await rig.restart()
    owner = await rig.turn(steps(["recall"]), resume=first.id)
    assert (owner.text, owner.heard(Tool)) == ("Plums.", [])
    assert (first.resumed, owner.session.resumed, owner.session.id) == (False, True, first.id)


@with_sessions
async def test_lost_history_gives_a_new_session(rig):
    session = (await rig.turn("Hi.", resume="lost")).session
    assert not session.resumed
    assert session.id not in (None, "lost")


@with_sessions
@pytest.mark.parametrize(("answer", "outcome"), [("Blue", "Blue"), (None, "nothing")])
async def test_a_choice_is_asked(rig, answer, outcome):
    owner = await rig.turn(steps(["choose", "Which?", ["Red", "Blue"]]), Owner(answer))
    assert owner.text == outcome
    assert owner.questions[0].text.startswith("Which?")
    assert owner.questions[0].approves is None


@with_sessions
async def test_cancelling_withdraws_an_open_question(rig):
    owner = await rig.begin(["choose", "Which?", ["Red", "Blue"]])
    await owner.session.cancel()
    await owner.turn
    assert (owner.ending, owner.withdrawn, owner.text) == ("cancelled", 1, "nothing")


@with_sessions
async def test_a_model_is_chosen_and_restored(rig):
    async with rig.session() as session:
        large = (await session.models()).choices[1].id
        await session.set_model(large)
        assert (await session.models()).current == large
    async with rig.session("b", model=large) as session:
        assert (await session.models()).current == large


@with_sessions
async def test_a_model_that_is_gone_is_reported_and_locks_nobody_out(rig):
    owner = await rig.turn("Hi.", model="fake/retired")
    assert owner.text == "Hi."
    assert "`fake/retired`" in owner.heard(Notice)[0].text


@that_asks
@pytest.mark.parametrize(
    ("answer", "outcome"), [("allow_once", "allowed"), ("reject_once", "refused"), (None, "refused")]
)
async def test_an_approval_shows_the_command(rig, answer, outcome):
    owner = await rig.turn(steps(["permit", "rm -r build"]), Owner(answer))
    [question] = owner.questions
    assert (question.text, question.approves) == ("Run this command?\n\n```sh\nrm -r build\n```", "other")
    assert [choice.kind for choice in question.choices] == ["allow_once", "allow_always", "reject_once"]
    assert owner.text == outcome


@with_sessions
async def test_only_a_running_turn_is_steered(rig):
    owner = await rig.begin(["say", "Going "], ["await_steering"])
    assert await owner.session.steer("left.")
    await owner.turn
    assert owner.text == "Going left."
    assert not await owner.session.steer("Too late.")
