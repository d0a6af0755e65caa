import os
import signal
import subprocess

import pytest

from tests.support.terminal import PATIENCE, wait_for

SHELL = ("--agent", "shell")
SLOW = "echo > started; /bin/sleep 600\n1\n"


def test_the_next_line_answers_a_question(machine):
    status, out, err = machine.pipe("echo $((6 * 7))\n1\necho $((7 * 8))\n2\n", *SHELL)
    assert (status, err) == (0, "")
    assert "42" in out.splitlines()
    assert "56" not in out
    assert "```" not in out


def test_a_file_saved_on_windows(machine):
    script = machine.work / "script.txt"
    script.write_bytes("\ufeffecho é > made\r\n\r\n1".encode())
    with script.open() as source:
        assert machine.pipe(None, *SHELL, stdin=source)[0] == 0
    assert (machine.work / "made").read_bytes() == "é\n".encode()


def test_no_input(machine):
    assert machine.pipe(None, *SHELL, stdin=subprocess.DEVNULL) == (0, "", "")


@pytest.mark.parametrize(
    ("data", "cause"),
    [("echo hi\n".encode("utf-16"), "not UTF-8"), (b"x" * (17 << 20), "16 MiB")],
    ids=["utf-16", "huge"],
)
def test_unreadable_input_names_the_cause(machine, data, cause):
    status, out, err = machine.pipe(data, *SHELL)
    assert (status, out) == (1, "")
    assert cause in err


@pytest.mark.parametrize("script", ["echo > made\n", "echo > made\necho > queued\n"])
def test_input_that_ends_at_a_question_leaves_nothing_behind(machine, script):
    status, _, err = machine.pipe(script, *SHELL)
    assert status == 1
    assert "question was open" in err
    assert machine.pipe("/stop\n", *SHELL) == (0, "Nothing is running.\n", "")
    assert not list(machine.work.iterdir())


def test_a_file_is_kept_where_it_says(machine):
    _, out, _ = machine.pipe("echo hi\n1\n/export\n", *SHELL)
    (kept,) = (machine.home / "received").iterdir()
    assert f"Saved {kept}" in out
    assert "echo hi" in kept.read_text()


def test_a_failed_turn_is_status_1(machine):
    status, out, _ = machine.pipe("hello\n", "--agent", "acp:no-such-agent")
    assert status == 1
    assert "no-such-agent" in out


def test_no_agent_is_said_on_stderr(machine):
    status, out, err = machine.pipe("")
    assert (status, out) == (0, "")
    assert "npm install" in err


def test_controls_never_reach_the_output(machine):
    _, out, _ = machine.pipe("printf 'a\\033]0;title\\007b'\n1\n", *SHELL)
    assert "a␛]0;title␇b" in out


def test_a_closed_stdout_ends_it_quietly(machine):
    reader, writer = os.pipe()
    os.close(reader)
    assert machine.pipe("echo > made\n1\n", *SHELL, stdout=writer) == (0, "", "")
    os.close(writer)
    assert not (machine.work / "made").exists()


def test_an_interrupt_stops_the_turn(machine):
    chat = machine.start(*SHELL)
    chat.stdin.write(SLOW.encode())
    chat.stdin.flush()
    wait_for((machine.work / "started").exists)
    chat.send_signal(signal.SIGINT)
    assert chat.wait(PATIENCE) == 130
    assert "Stopped" in chat.stderr.read().decode()


def test_an_earlier_runs_answer_goes_to_stderr(machine):
    machine.gateway()
    os.mkfifo(machine.work / "go")
    first = machine.start()
    first.stdin.write(b"read word < go; echo $word\n1\n")
    first.stdin.flush()
    with (machine.work / "go").open("w") as go:
        first.kill()
        first.wait()
        go.write("owed\n")
    status, out, err = machine.pipe("/new\n")  # It waits its turn.
    assert status == 0
    assert "owed" in err
    assert "owed" not in out


def test_a_running_gateways_refusal_and_its_end_are_reported(machine):
    gateway = machine.gateway()
    status, _, err = machine.pipe("", "--agent", "clod")
    assert status == 1
    assert "no agent named" in err

    chat = machine.start()
    chat.stdin.write(b"/stop\n")
    chat.stdin.flush()
    assert chat.stdout.readline() == b"Nothing is running.\n"
    gateway.kill()
    assert chat.wait(PATIENCE) == 1
    assert "gateway has stopped" in chat.stderr.read().decode()
