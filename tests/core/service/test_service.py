"""The commands against stand-ins for systemctl and launchctl. No real service is touched."""

import contextlib
import os
import plistlib
import signal
import sys
from pathlib import Path

import pytest

from tests.support.gateway import eventually, is_alive
from tests.support.terminal import Machine
from tieline.errors import Problem
from tieline.home import Home
from tieline.service.launchd import Launchd
from tieline.service.manager import Job, check_printable
from tieline.service.systemd import Systemd

# Runs the unit's command in its folder with its variables alone, as systemd would.
SYSTEMCTL = r"""
echo "$*" >> "$HOME/calls"
value() { sed -n "s/^$1=:\?//p" "$HOME"/.config/systemd/user/*.service; }
case "$2" in
enable)
    cd "$(value WorkingDirectory)"
    eval "exec env -i $(value Environment) $(value ExecStart)" > "$HOME/journal" 2>&1 &
    echo $! > "$HOME/pid" ;;
stop | disable)
    kill "$(cat "$HOME/pid")" && flock "$TIELINE_HOME/lock" rm "$HOME/pid" ;;
esac
"""
AWKWARD = Job(["/a b/python", "--home", '/50% "off"/$HOME\\'], Path("/w %h "), {"PATH": "/x y:/$z&<"})


@pytest.fixture
def machine(tmp_path):
    with contextlib.closing(Machine(tmp_path)) as machine:
        machine.install("systemctl", SYSTEMCTL)
        machine.home.mkdir(0o700)
        (machine.home / "tieline.toml").write_text('agent = "shell"')
        yield machine
    if (tmp_path / "pid").exists():
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGTERM)


@pytest.mark.skipif(sys.platform != "linux", reason="systemd")
def test_a_service_from_install_to_uninstall(machine, tmp_path):
    machine.env |= {"ANTHROPIC_API_KEY": "exported-only", "SLACK_OWNER_ID": "U1", "EDITOR": "vi"}
    machine.install("journalctl", 'echo "$*"')
    status, out, _ = machine.pipe("", "service", "install")
    assert status == 0 and "  ANTHROPIC_API_KEY, SLACK_OWNER_ID\n" in out and "enable-linger" in out
    assert "Nothing is broken." in out  # With the shell's variables, slack would be half set up.
    [unit] = tmp_path.glob(".config/systemd/user/tieline-*.service")
    assert f'"PATH={machine.bin}"' in unit.read_text() and "exported-only" not in unit.read_text() + out
    assert f"shell, in {machine.work}" in machine.pipe("", "status")[1]
    assert f"--user-unit={unit.name} " in machine.pipe("", "service", "logs", "-f")[1]

    first = int((tmp_path / "pid").read_text())
    assert machine.pipe("", "service", "restart")[0] == 0
    second = int((tmp_path / "pid").read_text())
    assert second != first and is_alive(second)

    assert machine.pipe("", "service", "uninstall")[0] == 0
    eventually(lambda: not is_alive(second))
    assert not unit.exists() and "No service is installed" in machine.pipe("", "service", "restart")[2]


@pytest.mark.skipif(sys.platform != "linux", reason="systemd")
def test_nothing_is_installed_beside_a_gateway_or_without_systemd(machine, tmp_path):
    machine.gateway()
    assert "A gateway is already running" in machine.pipe("", "service", "install")[2]
    machine.install("systemctl", "echo Failed to connect to bus >&2; exit 1")
    status, _, err = machine.pipe("", "service", "install")
    assert status == 1 and "Failed to connect to bus" in err and "no systemd for this user" in err
    assert not (tmp_path / ".config").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="systemd")
def test_a_service_installed_from_the_user_home_works_in_the_fallback_directory(machine, tmp_path):
    machine.work = tmp_path
    machine.install("systemctl", SYSTEMCTL.replace("env -i", 'env -i HOME="$HOME"'))
    status, out, _ = machine.pipe("", "service", "install")
    expected = f"in {tmp_path / 'tieline-work'}, because `cwd` is not set"
    assert status == 0 and expected in out
    [unit] = tmp_path.glob(".config/systemd/user/*.service")
    assert f"WorkingDirectory={tmp_path}/\n" in unit.read_text()  # As in the units of earlier releases.
    assert expected in machine.pipe("", "status")[1]


@pytest.mark.skipif(sys.platform != "linux", reason="systemd")
def test_a_unit_that_the_user_wrote_is_neither_replaced_nor_removed(machine, tmp_path):
    unit = tmp_path / ".config/systemd/user" / Systemd(Home(machine.home)).file.name
    unit.parent.mkdir(parents=True)
    unit.write_text("[Service]\n")
    for command in ("install", "uninstall"):
        status, _, err = machine.pipe("", "service", command)
        assert status == 1 and "was not written by" in err
    assert unit.read_text() == "[Service]\n" and not (tmp_path / "calls").exists()


def test_launchd_truncates_only_its_own_log_and_recognizes_its_plist(machine, tmp_path, monkeypatch):
    machine.install("launchctl", "true")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(machine.bin))
    launchd, log = Launchd(Home(machine.home)), machine.home / "logs/service.log"
    job = AWKWARD._replace(command=["python", "-P", "-m", "tieline", "run"])
    assert launchd.signature in launchd.describe(job).encode()
    launchd.start()
    log.write_text(log.read_text() + "old line\n")
    launchd.start()
    assert "old line" not in log.read_text()
    log.write_text("the user's line\n")
    launchd.start()
    assert log.read_text() == "the user's line\n"


def test_the_unit_is_quoted(tmp_path):
    lines = Systemd(Home(tmp_path)).describe(AWKWARD).splitlines()
    assert r'ExecStart=:"/a b/python" "--home" "/50%% \"off\"/$HOME\\"' in lines
    assert "WorkingDirectory=/w %%h /" in lines and 'Environment="PATH=/x y:/$z&<"' in lines


def test_a_line_break_cannot_add_a_line():
    with pytest.raises(Problem, match="control character"):
        check_printable(AWKWARD._replace(cwd=Path("/w\nExecStartPre=/bin/false")))


def test_launchd_gets_the_job_as_it_is(machine, tmp_path, monkeypatch):
    machine.install("launchctl", 'echo "$*" >> "$HOME/calls"; [ "$1" != print ]')
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(machine.bin))
    launchd = Launchd(Home("~/.tieline"))
    plist = plistlib.loads(launchd.describe(AWKWARD).encode())
    assert (plist["ProgramArguments"], plist["EnvironmentVariables"]) == (AWKWARD.command, AWKWARD.env)
    assert plist["WorkingDirectory"] == "/w %h " and plist["KeepAlive"]
    assert launchd.file == tmp_path / "Library/LaunchAgents" / f"{plist['Label']}.plist"

    launchd.start()
    launchd.stop()
    domain = f"gui/{os.getuid()}"
    assert (tmp_path / "calls").read_text().splitlines() == [
        f"enable {domain}/local.tieline",
        f"bootstrap {domain} {launchd.file}",
        f"bootout {domain}/local.tieline",
        f"print {domain}/local.tieline",
    ]
