"""Schedules against a clock that the test sets."""

import asyncio
import time
from datetime import datetime

import pytest

from tieline.crew import library
from tieline.gateway import Gateway
from tieline.home import Home


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.fixture
def tick(gateway):
    """Start a gateway, look at the clock at each of these times, and return the ticks that ran."""

    async def tick(*times, finish=True):
        async with Gateway(Home(gateway.home), serving=False) as core:
            files, inbox, ran = core.crew.library, core.services.inbox, []
            for now in times:
                files.triggers.tick(files.workflows(), at(now) if isinstance(now, str) else now)
                for item in inbox.unfinished() if finish else ():
                    item.state = "done"
                    inbox.save(item)
                    ran.append(item.request.sender.split(" ", 4)[-1])
            return ran

    return tick


async def test_a_tick_runs_once_and_missed_ones_run_once(workflow, tick):
    workflow("w", "cron: 0 9 * * *\ntimezone: UTC")
    assert await tick("2030-01-01T08:00Z", "2030-01-01T08:59:59.9Z") == []
    assert await tick("2030-01-01T09:00Z", "2030-01-01T09:00:01Z") == ["2030-01-01 09:00 UTC"]
    assert await tick("2030-01-01T09:00:02Z") == []
    assert await tick("2030-01-20T12:00Z", "2030-01-20T12:01Z") == ["2030-01-20 09:00 UTC"]


async def test_a_clock_that_is_set_back_repeats_nothing_and_stalls_nothing(workflow, tick):
    workflow("w", "cron: 0 9 * * *\ntimezone: UTC")
    assert (
        len(await tick("2030-01-01T08:00Z", "2030-01-01T09:01Z", "2030-01-01T08:30Z", "2030-01-01T09:02Z"))
        == 1
    )
    assert len(await tick("2040-01-01T10:00Z")) == 1
    assert await tick("2030-01-01T08:40Z", "2030-01-01T09:03Z", "2030-01-02T09:00Z") == [
        "2030-01-02 09:00 UTC"
    ]


@pytest.mark.parametrize(
    ("night", "expected"),
    [("2030-03-30T23:00Z", "2030-03-31 03:00 CEST"), ("2030-10-26T23:00Z", "2030-10-27 02:30 CEST")],
)
async def test_a_time_that_the_clocks_skip_or_repeat_ticks_once(workflow, tick, night, expected):
    workflow("w", "cron: 30 2 * * *\ntimezone: Europe/Berlin")
    assert await tick(*(at(night) + 600 * step for step in range(30))) == [expected]


async def test_runs_of_a_schedule_do_not_pile_up(workflow, tick):
    workflow("w", "cron: * * * * *\ntimezone: UTC")
    await tick(*(f"2030-01-01T08:0{minute}Z" for minute in range(5)), finish=False)
    assert await tick("2030-01-01T08:05Z", "2030-01-01T08:05:01Z") == [
        "2030-01-01 08:01 UTC",
        "2030-01-01 08:05 UTC",
    ]


async def test_a_new_schedule_owes_nothing(workflow, tick):
    workflow("w", "cron: 0 9 * * *\ntimezone: UTC")
    await tick("2030-01-01T06:00Z")
    workflow("w", "cron: 0 7 * * *\ntimezone: UTC")
    assert await tick("2030-01-01T10:00Z") == []


async def test_the_timer_notices_a_suspend(gateway, workflow, monkeypatch):
    workflow("w", "cron: @daily")
    monkeypatch.setattr(library, "_LONGEST_SLEEP", 0.01)
    async with Gateway(Home(gateway.home), serving=False) as core, asyncio.timeout(45):
        core.crew.start()
        woken_at = time.time() + 3 * 86400
        monkeypatch.setattr(time, "time", lambda: woken_at)
        while not core.services.inbox.unfinished():
            await asyncio.sleep(0.01)
        core.crew.stop()
