"""A short chaos run on every bridge, and runs of broken copies of the gateway, which must be caught."""

import shutil
import sys
from pathlib import Path

import pytest

import tieline
from tests.chaos.judge import Verdict
from tests.chaos.storm import ENROLLED, weather_each
from tests.support.bridge_process import BRIDGES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It reads Linux's process table.")

# Each is added to the end of a module.
ACK_BEFORE_STORING = """
_store = Channel._hear


def _store_after_the_ack(self, line):
    if line.get("ack") is None:
        return _store(self, line)
    asyncio.get_running_loop().call_later(0.3, _store, self, line)


Channel._hear = _store_after_the_ack
"""
NO_UNDERTAKER = "_Undertaker.tell = lambda: None"
NO_RECORD_OF_TOOLS = "Turn.mark_acted = lambda self: None"
NO_MARK = "REPEAT_MARK = 'Hello'"


def test_every_bridge_comes_through(tmp_path):
    ledgers = dict(weather_each(ENROLLED, 1, 5, tmp_path, jobs=6))
    assert not {name: found for name, ledger in ledgers.items() if (found := Verdict(ledger).breaches)}
    assert all(len(ledger.kills) == 5 for ledger in ledgers.values())


def breaches_of_a_broken_copy(root, faults, kills):
    copy = shutil.copytree(Path(tieline.__file__).parent, root / "core/tieline")
    (root / "bridges").symlink_to(BRIDGES)
    for module, fault in faults.items():
        with (copy / module).open("a") as source:
            source.write(f"\n{fault}\n")
    env = {"PYTHONPATH": str(copy.parent)}
    [(_, ledger)] = weather_each(["telegram"], 1, kills, root, jobs=1, env=env, patience=5)
    return Verdict(ledger).breaches


def test_an_ack_before_the_commit_is_caught(tmp_path):
    breaches = breaches_of_a_broken_copy(tmp_path, {"channels/channel.py": ACK_BEFORE_STORING}, 15)
    assert any("say, 0 runs" in case for case in breaches["lost"])


def test_orphans_reruns_and_unmarked_repeats_are_caught(tmp_path):
    faults = {
        "child.py": NO_UNDERTAKER,
        "conversations/turn.py": NO_RECORD_OF_TOOLS,
        "delivery/courier.py": NO_MARK,
    }
    assert breaches_of_a_broken_copy(tmp_path, faults, 25).keys() >= {"orphans", "reruns", "unmarked"}
