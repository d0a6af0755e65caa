"""The Makefile's check of the Python version."""

import shutil
import subprocess
import sys

import pytest

from tests.support.manual import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


@pytest.mark.parametrize("target", ["run", "test"])
def test_an_older_python_gets_one_line_that_says_how_to_get_the_required_one(tmp_path, target):
    older_python = tmp_path / "python3"
    older_python.write_text(
        f"#!{sys.executable}\nimport sys\nsys.version_info = (3, 14, 8)\nexec(sys.argv[2])\n"
    )
    older_python.chmod(0o755)
    venv = tmp_path / "venv"
    command = ["make", "--no-print-directory", target, f"PYTHON={older_python}", f"VENV={venv}"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    [line] = (result.stdout + result.stderr).splitlines()
    assert result.returncode != 0
    assert "needs Python 3.15 or newer" in line
    assert "uv python install 3.15" in line
    assert not venv.exists()


def test_a_venv_of_an_older_python_is_replaced(tmp_path):
    venv = tmp_path / "venv"
    (venv / "bin").mkdir(parents=True)
    for file_name in ("bin/python", "bin/pip", "installed"):
        (venv / file_name).touch()
    command = ["make", "--dry-run", "run", f"PYTHON={sys.executable}", f"VENV={venv}"]
    plan = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert plan.index("-m venv --clear") < plan.index("ensurepip") < plan.index("-e .")
