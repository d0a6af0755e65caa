import asyncio
import gc
import os
import signal
import subprocess
import sys
import weakref

import pytest

from tests.fakes.agents.rig import fake, steps, until
from tieline.agents import pool, turns
from tieline.agents.api import AgentDied
from tieline.errors import Problem


def keys(rig):
    return sorted(sorted(keys) for keys in rig.pool.processes().values())


def test_the_pool_loads_no_driver_until_one_is_used():
    program = "import sys, tieline.agents.pool; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"tieline.agents.driver", "tieline.agents.acp", "tieline.render"} & set(loaded)


async def test_concurrent_opens_share_one_start(rig):
    owners = await asyncio.gather(*(rig.turn(key, key=key) for key in "abca"))
    assert [owner.text for owner in owners] == list("abca")
    assert keys(rig) == [["a", "b", "c"]]
    assert (len(rig.received("initialize")), len(rig.received("session/new"))) == (1, 3)


async def test_sessions_that_differ_in_share_or_environment_get_processes_of_their_own(rig):
    await rig.turn("Hi.", key="a")
    await rig.turn("Hi.", key="b", share="reviewer")
    await rig.turn("Hi.", key="c", env=rig.env | {"MORE": "1"})
    assert keys(rig) == [["a"], ["b"], ["c"]]


async def test_a_session_is_kept_until_its_spec_changes(rig):
    first = (await rig.turn("Hi.")).session
    assert (await rig.turn("Hi.", resume=first.id)).session is first
    moved = (await rig.turn("Hi.", cwd=rig.stage)).session
    assert moved.id != first.id
    back = (await rig.turn("Hi.", cwd=rig.stage, resume=first.id)).session
    assert (back.id, back.resumed) == (first.id, True)
    await until(lambda: len(rig.received("session/close")) == 2)


async def test_forgetting_a_session_keeps_a_shared_process_warm(rig):
    first = (await rig.turn("Hi.")).session
    await rig.pool.forget("a")
    await rig.pool.forget("unknown")
    assert rig.received("session/close") == [{"sessionId": first.id}]
    assert (await rig.turn("Hi.")).session.id != first.id
    assert len(rig.received("initialize")) == 1


async def test_a_session_moves_to_the_conversation_that_resumes_it_unless_it_is_at_work(rig):
    owner = await rig.begin(["remember", "Plums."], ["say", "Working."], ["hang"])
    with pytest.raises(Problem, match="at work in another conversation"):
        await rig.turn("Hi.", key="b", resume=owner.session.id)
    await owner.session.cancel()
    await owner.turn
    assert (await rig.turn(steps(["recall"]), key="b", resume=owner.session.id)).text == "Plums."
    assert keys(rig) == [["b"]]


async def test_memory_stays_flat_over_many_conversations(rig, monkeypatch):
    monkeypatch.setattr(pool, "MOST_IDLE_SESSIONS", 5)
    living = weakref.WeakSet()
    for key in range(50):
        living.add((await rig.turn("Hi.", key=str(key))).session)
    await until(lambda: len(rig.received("session/close")) == 45)
    await rig.turn("Hi.", key="49")
    gc.collect()
    assert len(living) == 5


async def test_at_the_cap_starts_wait_their_turn(rig):
    rig.limit(max_processes=1)
    served = []

    async def visit(key):
        async with rig.session(key, share=key):
            served.append(keys(rig))

    async with rig.session("a", share="a"):
        visits = {key: asyncio.create_task(visit(key)) for key in "bcde"}
        await rig.turn("Hi.", key="a", share="a")
        visits.pop("c").cancel()
        assert not served
    await asyncio.gather(*visits.values())
    assert served == [[["b"]], [["d"]], [["e"]]]


async def test_a_process_does_not_count_while_all_its_turns_wait(rig):
    rig.limit(max_processes=1)
    async with rig.session("a"), rig.session("b"):
        other = asyncio.create_task(rig.turn("Hi.", key="c", share="other"))
        with rig.pool.waiting("a"):
            await rig.turn("Hi.", key="b")
            assert keys(rig) == [["a", "b"]]
            with rig.pool.waiting("b"):
                assert (await other).text == "Hi."


async def test_a_start_is_ended_when_the_last_who_waits_for_it_leaves(rig):
    rig.quirks(ignores=["initialize"])
    first, second = (asyncio.create_task(rig.turn("Hi.", key=key)) for key in "ab")
    await until(lambda: rig.received("initialize"))
    first.cancel()
    await until(lambda: keys(rig) == [["b"]])
    second.cancel()
    await until(lambda: not keys(rig))


async def test_closing_the_pool_releases_those_who_wait(rig):
    rig.limit(max_processes=1)
    running = await rig.begin(["say", "Working."], ["hang"])
    queued = asyncio.create_task(rig.turn("Hi.", key="b", agent=fake("pi")))
    await asyncio.sleep(0)
    await rig.pool.close()
    for turn in (running.turn, queued, rig.turn("Hi.", key="c")):
        with pytest.raises(Problem):
            await turn


async def test_a_missing_folder_is_named(rig):
    with pytest.raises(Problem, match=r"gone` does not exist.*/cwd"):
        await rig.turn("Hi.", cwd=rig.work / "gone")


async def test_a_session_that_opens_after_its_caller_left_is_closed(rig):
    await rig.turn("Hi.")
    rig.quirks(slow_to_open=True)
    leaving = asyncio.create_task(rig.turn("Hi.", key="b"))
    await until(lambda: len(rig.received("session/new")) == 2)
    leaving.cancel()
    await asyncio.wait([leaving])
    rig.quirks()
    await until(lambda: rig.received("session/close"))
    assert keys(rig) == [["a"]]


@pytest.mark.parametrize("step", ["initialize", "session/new", "session/set_config_option", "session/prompt"])
@pytest.mark.parametrize("mishap", ["cancel", "kill"])
async def test_a_mishap_at_any_step_frees_the_only_place(rig, monkeypatch, step, mishap):
    monkeypatch.setattr(turns, "CANCEL_SECONDS", 0.01)
    rig.limit(max_processes=1)
    rig.quirks(ignores=[step])
    stuck = asyncio.create_task(rig.turn("Hi.", model="large"))
    await until(lambda: rig.received(step))
    [pid] = rig.pool.processes()
    if mishap == "kill":
        os.kill(pid, signal.SIGKILL)
        with pytest.raises(AgentDied):
            await stuck
    else:
        stuck.cancel()
        await asyncio.wait([stuck])
    rig.quirks()
    assert (await rig.turn("Next.", key="b", share="another")).text == "Next."
    assert pid not in rig.pool.processes()
