import asyncio

import pytest

from tests.fakes.agents.rig import Owner, until
from tests.support.gateway import is_alive


async def test_a_prompt_never_meets_a_shell(rig):
    prompt = "$(touch a); `touch b` > c"
    owner = await rig.turn(prompt, agent="cmd:cat", instructions="Be brief.", briefing="In a chat.")
    assert owner.text == f"Be brief.\n\n{prompt}\n"
    assert not list(rig.work.iterdir())


async def test_a_long_prompt_neither_blocks_nor_breaks_a_character(rig):
    prompt = "a" + "🚀" * 300_000
    assert (await rig.turn(prompt, agent="cmd:cat")).text == prompt + "\n"
    assert (await rig.turn(prompt, agent="cmd:pwd")).text == f"{rig.work}\n"


@pytest.mark.parametrize(
    ("command", "answer"),
    [
        ("echo out; echo err >&2; exit 3", "```\nout\nerr\n```\n\nExit status 3."),
        (r"printf '\033[1m```\033[0m'", "````\n```\n````"),
        ("cat", "Done, with no output."),
    ],
)
async def test_the_shell_shows_output_and_status(rig, command, answer):
    owner = await rig.turn(command, Owner("Allow"), agent="shell", instructions="Be brief.")
    assert command in owner.questions[0].text
    assert owner.text == answer


@pytest.mark.parametrize(("answer", "ran"), [("Allow", True), ("Reject", False), (None, False)])
async def test_the_shell_runs_only_what_is_approved(rig, answer, ran):
    await rig.turn("touch made", Owner(answer), agent="shell")
    assert (rig.work / "made").exists() == ran


@pytest.mark.parametrize("how", ["cancel", "close"])
async def test_the_shell_leaves_no_command_running(rig, how):
    owner, pid = Owner("Allow"), rig.work / "pid"
    turn = asyncio.create_task(rig.turn("sleep 600 & echo $! > pid; wait", owner, agent="shell"))
    await until(lambda: pid.exists() and pid.read_text())
    await (owner.session.cancel() if how == "cancel" else rig.pool.close())
    await asyncio.gather(turn, return_exceptions=True)
    assert owner.ending == ("cancelled" if how == "cancel" else None)
    await until(lambda: not is_alive(int(pid.read_text())))
