"""systemd's own parser reads the unit. Nothing is installed or started."""

import os
import subprocess
import sys

from tests.real.install import apt_install
from tieline.home import Home
from tieline.service.manager import Job
from tieline.service.systemd import Systemd


def verify(folder, text, level):
    (unit := folder / "tieline.service").write_text(text)
    env = {
        "PATH": os.defpath,
        "HOME": str(folder),
        "XDG_RUNTIME_DIR": str(folder),
        "SYSTEMD_LOG_LEVEL": level,
    }
    command = ["systemd-analyze", "--user", "verify", "--man=no", unit]
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr


def test_systemd_reads_awkward_paths_as_they_are(tmp_path):
    apt_install("systemd")
    (folder := tmp_path / "50%h of $HOME").mkdir()
    (folder / "python").symlink_to(sys.executable)
    cwd = tmp_path / 'my "work" %u $USER\\'
    job = Job([str(folder / "python"), "--home", "/a %h", ";"], cwd, {"PATH": f'{folder}:/"b"\\n'})
    text = Systemd(Home(tmp_path)).describe(job)

    assert verify(tmp_path, text, "info") == (0, "")
    understood = [line.strip() for line in verify(tmp_path, text, "debug")[1].splitlines()]
    assert f"WorkingDirectory: {cwd}" in understood and f"Environment: PATH={job.env['PATH']}" in understood
    [command] = [line for line in understood if line.startswith("Command Line:")]
    assert command.endswith('--home "/a %h" ";"')
    assert verify(tmp_path, text.replace("%%", "%"), "info")[0] == 1  # The check can fail.
