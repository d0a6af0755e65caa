import asyncio
import os
import subprocess
import sys

import pytest

from tests.fakes.agents.rig import until
from tests.support.gateway import eventually, is_alive
from tieline.child import Child
from tieline.peer import PeerGone


@pytest.fixture
async def start(tmp_path):
    children = []

    async def start(script):
        children.append(await Child.start(["sh", "-c", script], cwd=tmp_path, env={"PATH": os.defpath}))
        return children[-1]

    yield start
    for child in children:
        await child.stop(grace=0)


async def settle_all(child):
    async for line in child.lines():
        child.settle(line)


async def test_responses_come_in_any_order_and_the_end_fails_the_rest(start):
    child = await start('read -r a; read -r b; read -r c; echo "$b"; echo "$a"')
    requests = [child.request({"n": number}) for number in range(3)]
    first, second, third, _ = await asyncio.gather(*requests, settle_all(child), return_exceptions=True)
    assert (first["n"], second["n"], type(third)) == (0, 1, PeerGone)
    with pytest.raises(PeerGone):
        await child.request({})


async def test_a_flood_on_stderr_blocks_nothing_and_its_end_is_kept(start):
    child = await start(
        "head -c 1000000 /dev/zero >&2; echo >&2; seq 100 >&2; printf 'bad \\377' >&2; exit 4"
    )
    await child.wait()
    assert child.obituary().startswith("exited with status 4:\n94\n")
    assert child.obituary().endswith("100\nbad �")


async def test_a_child_that_ignores_requests_to_stop_is_killed(start):
    child = await start("trap '' TERM; echo {}; sleep 600")
    await anext(child.lines())
    await child.stop(grace=0)
    assert child.ending == "was killed by signal 9"


async def test_grandchildren_end_with_the_child(start):
    child = await start("""sleep 600 & echo '{"pid": '$!'}'""")
    [grandchild] = [line async for line in child.lines()]
    await until(lambda: not is_alive(grandchild["pid"]))


async def test_a_start_that_is_cancelled_leaves_nothing(start, tmp_path):
    starting = asyncio.create_task(start("echo $$ > pid; sleep 600"))
    await asyncio.sleep(0)
    pid = eventually(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text().strip())
    starting.cancel()
    await until(lambda: not is_alive(pid))


def test_kill_9_leaves_no_orphans(tmp_path):
    program = """
import asyncio, os, time
from tieline.child import Child

async def main():
    command = ["sh", "-c", "sleep 600 & echo $$ $! > next; mv next pids; wait"]
    starting = asyncio.create_task(Child.start(command, cwd=".", env=os.environ))
    await asyncio.sleep(0)  # All the time that the start gets.
    while not os.path.exists("pids"):
        time.sleep(0.01)
    os.kill(os.getpid(), 9)

asyncio.run(main())
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == -9
    pids = (tmp_path / "pids").read_text().split()
    assert len(pids) == 2
    eventually(lambda: not any(map(is_alive, pids)))
