import os

from tests.support.terminal import CTRL_C, CTRL_D, UP, Window

SHELL = ("--agent", "shell")
ASKING = "? Your answer · Ctrl-C stops"


def opened(machine, *arguments):
    window = Window(machine, *arguments)
    window.expect_last("›")
    return window


def approve(window, keys):
    window.type(f"{keys}\r")
    window.expect_last(ASKING)
    window.type("1\r")


def test_a_first_chat_and_its_history(machine):
    window = opened(machine)
    assert "shell in ~/work" in window.text
    assert "npm install" in window.text
    approve(window, "printf 'List<%s>\\033]0;title\\007' int")
    window.expect("List<int>␛]0;title␇")
    window.type(CTRL_D)
    assert window.exit_status() == 0
    assert b"\x1b]" not in window.raw
    assert "```" not in window.text
    assert (machine.home / "history").stat().st_mode & 0o777 == 0o600

    window = opened(machine)
    window.type(UP)
    window.expect("› printf")
    window.type(f"{CTRL_C}/exit\r")
    assert window.exit_status() == 0


def test_a_paste_is_one_message(machine):
    window = opened(machine, *SHELL)
    approve(window, "\x1b[200~word=pas\recho ${word}ted\x1b[201~")
    window.expect("\npasted\n")


def test_commands_complete_and_ctrl_c_clears_the_line(machine):
    window = opened(machine, *SHELL)
    window.type("/sta")
    window.expect("/status")
    window.type("\t")
    window.expect("› /status")
    window.type(CTRL_C)
    window.expect_last("›")
    assert "/sta" not in window.text


def test_a_draft_outlives_the_status_and_the_answer(machine):
    os.mkfifo(machine.work / "go")
    window = opened(machine, *SHELL)
    approve(window, "read word < go; echo $word")
    window.type("half a thou")
    window.expect("🔧")
    (machine.work / "go").write_text("answered\n")
    window.expect("✓ 1 tool")
    window.type("ght")
    window.expect_last("› half a thought")
    assert "\nanswered\n" in window.text
    assert "🔧" not in window.text


def test_ctrl_c_stops_the_turn_and_leaving_does_too(machine):
    window = opened(machine, *SHELL)
    approve(window, "/bin/sleep 600")
    window.expect("🔧")
    window.type(CTRL_C)
    window.expect("Stopped")
    approve(window, "/bin/sleep 601")
    window.type(CTRL_D)
    assert window.exit_status() == 0
    assert window.text.count("Stopped") == 2


def test_closing_the_window_is_no_crash(machine):
    window = opened(machine, *SHELL)
    approve(window, "/bin/sleep 600")
    window.type("echo queued\r")
    window.expect("Queued")
    window.close()
    assert machine.pipe("/stop\n", *SHELL) == (0, "Nothing is running.\n", "")


def test_the_gateway_going_away_is_said(machine):
    gateway = machine.gateway()
    window = opened(machine)
    gateway.kill()
    assert window.exit_status() == 1
    assert "The gateway has stopped" in window.text
    assert "Traceback" not in window.text


def test_a_missing_adapter_is_offered(machine):
    machine.install("claude", "exit 1")
    adapter = "node_modules/.bin/claude-agent-acp"
    machine.install("npm", f"mkdir -p node_modules/.bin; touch {adapter}; chmod +x {adapter}")
    window = Window(machine)
    window.expect("[Y/n]")
    window.type("\r")
    window.expect("claude in ~/work")


def test_another_programs_history_file_is_left_unchanged(machine):
    machine.home.mkdir(exist_ok=True)
    (history := machine.home / "history").write_text("1989: founded\n")
    history.chmod(0o644)
    window = opened(machine)
    window.type("/whoami\r")
    window.expect("You are the owner")
    window.type(CTRL_D)
    assert window.exit_status() == 0
    assert (history.read_text(), history.stat().st_mode & 0o777) == ("1989: founded\n", 0o644)
