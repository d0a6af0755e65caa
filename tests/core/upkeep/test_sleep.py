import time

import pytest

from tests.support.gateway import eventually, is_alive

DAY = 86400


def test_idle_sleep_is_held_off_while_a_turn_runs_and_no_longer(gateway, agent, tmp_path):
    for name in ("caffeinate", "systemd-inhibit"):
        (tmp_path / name).write_text(f"#!/bin/sh\necho $$ $1 >> {tmp_path}/holders\nexec cat\n")
        (tmp_path / name).chmod(0o755)
    (holders := tmp_path / "holders").touch()
    gateway.env["PATH"] = f"{tmp_path}:{gateway.env['PATH']}"
    chat = gateway.add_channel()
    gateway.start()
    chat.say("hold on")
    turn = agent.held()
    pid, first_argument = eventually(holders.read_text).split()
    assert is_alive(pid) and first_argument in ("-i", "--what=idle")
    turn.end("Done.")
    eventually(lambda: not is_alive(pid))


def test_after_a_suspend_bridges_reconnect_and_an_open_question_still_works(gateway, agent):
    gateway.set_clock(0)
    chat, other = gateway.add_channel(buttons=True), gateway.add_channel("other")
    gateway.start()
    chat.say("hold on")
    turn = agent.held()
    outcome = turn.request_permission()
    question = chat.expect("rm -rf")
    gateway.set_clock(DAY / 2)  # As after a suspend, only the wall clock has moved.
    chat.wait_for(lambda: len(chat.launches) == 2)
    other.wait_for(lambda: len(other.launches) == 2)
    chat.click(question, "Allow")
    assert outcome() == "allow"
    turn.end("Done.")
    assert chat.expect("Done.")["text"] == "Done."


@pytest.mark.parametrize("jump", [-DAY, -400 * DAY])
def test_a_clock_set_back_loses_no_answer_and_repeats_no_turn(gateway, agent, jump):
    gateway.set_clock(-jump)
    chat = gateway.add_channel()
    gateway.start()
    first = chat.say("hold on")
    turn = agent.held()
    outcome = turn.request_permission()
    chat.expect("1. Allow")
    gateway.wait_until_answerable()
    gateway.set_clock(0)
    chat.say(**first)
    chat.say("1", sent_at=time.time())
    assert outcome() == "allow"
    turn.end("Done.")
    chat.ask("next", "echo: next")
    assert agent.prompts == ["hold on", "next"]
