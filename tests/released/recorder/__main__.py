"""Records tests/released/data from a checkout of the released commit, which needs a `.venv` of its own."""

import argparse
import os
import shutil
import subprocess
from pathlib import Path

from tests.released.recorder.bridges import record_bridges
from tests.released.recorder.home import record_home
from tests.released.recorder.wire import record_wire
from tests.released.snapshot import DATA_DIRECTORY, HOME_DIRECTORY
from tests.support import gateway

RELEASED_COMMIT = "b525093"


def check_checkout(checkout):
    def run_command(*command):
        return subprocess.check_output(command, cwd=checkout, text=True).strip()

    commit = run_command("git", "rev-parse", "HEAD")
    if not commit.startswith(RELEASED_COMMIT) or run_command("git", "diff", "HEAD"):
        raise SystemExit(f"checkout={checkout} must be at {RELEASED_COMMIT}, with no changes.")
    module = run_command(".venv/bin/python", "-c", "import tieline; print(tieline.__file__)")
    if not Path(module).is_relative_to(checkout):
        raise SystemExit(f"The .venv of checkout={checkout} imports tieline from {module}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=lambda text: Path(text).resolve())
    parser.add_argument("part", choices=["home", "wire", "bridges"])
    arguments = parser.parse_args()
    check_checkout(arguments.checkout)
    gateway.TIELINE = str(arguments.checkout / ".venv/bin/tieline")
    # Markdown escapes no character of this path, so one replacement finds it in all stored text.
    (root := Path("/tmp", f"tieline{os.urandom(4).hex()}").resolve()).mkdir()
    try:
        match arguments.part:
            case "home":
                record_home(root, HOME_DIRECTORY)
            case "wire":
                record_wire(root, DATA_DIRECTORY / "wire.json")
            case "bridges":
                record_bridges(root, DATA_DIRECTORY / "bridges", arguments.checkout)
    finally:
        shutil.rmtree(root)


main()
