"""The checks on the project itself are sound, and can fail."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.real.cache import conda_bin
from tests.support.bridge_roll import NAMES
from tests.support.manual import ROOT

BIN = Path(sys.executable).parent


def run(*command, cwd, **env):
    return subprocess.run(command, cwd=cwd, env=os.environ | env, capture_output=True, text=True)


@pytest.mark.parametrize("command", [("actionlint", ".github/workflows/ci.yml"), ("shellcheck", ".ci/run")])
def test_the_workflow_and_the_script_pass_their_linters(command):
    tools = conda_bin("actionlint=1.7.12", "shellcheck=0.11.0", "jq=1.7.1")
    result = run(*command, cwd=ROOT, PATH=f"{tools}:{os.defpath}")
    assert result.returncode == 0, result.stdout + result.stderr


def test_import_linter_sees_a_forbidden_import_in_every_bridge_and_in_the_core(tmp_path):
    for folder in ("bridges", "core", "protocol"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    for name in NAMES:
        (tmp_path / "bridges" / name / "planted.py").write_text("import tieline.home\n")
    (tmp_path / "core/tieline/planted.py").write_text("import tieline_common.http\n")

    result = run(BIN / "lint-imports", cwd=tmp_path, PYTHONPATH="core:protocol:bridges/_common")
    assert result.returncode == 1
    assert [name for name in NAMES if f"bridges.{name}.planted -> tieline.home" not in result.stdout] == []
    assert "tieline.planted -> tieline_common.http" in result.stdout


@pytest.mark.parametrize(
    "skipping",
    ["def test_it(): pytest.skip('no git')", "pytest.skip('no git', allow_module_level=True)"],
)
def test_a_skip_fails_in_ci(tmp_path, skipping):
    (tmp_path / "test_it.py").write_text(f"import pytest\n{skipping}\n")
    result = run(BIN / "pytest", "-p", "tests.support.no_skips", cwd=tmp_path, PYTHONPATH=str(ROOT))
    assert result.returncode and "No test may be skipped in CI. Skipped: no git" in result.stdout
