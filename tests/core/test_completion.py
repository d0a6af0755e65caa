import os
import subprocess
from pathlib import Path

from tests.support.gateway import TIELINE

SCRIPT = """
eval "$(_TIELINE_COMPLETE=bash_source tieline)"
for line; do
    read -ra COMP_WORDS <<< "$line"
    [[ $line == *" " ]] && COMP_WORDS+=("")
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) COMPREPLY=()
    _tieline_completion tieline
    echo "${COMPREPLY[*]}"
done
"""
EXPECTED = {
    "tieline se": "setup service send sessions",
    "tieline --home /x doc": "doctor",
    "tieline --ver": "--version",
    "tieline --agent pi --c": "--cwd --channels",
    "tieline service ": "install logs restart uninstall",
    "tieline setup tel": "telegram",
    "tieline status --j": "--json",
}


def test_bash_completes_commands_options_and_channels(tmp_path):
    env = {"PATH": f"{Path(TIELINE).parent}:{os.defpath}", "HOME": str(tmp_path)}
    result = subprocess.run(["bash", "-c", SCRIPT, "-", *EXPECTED], env=env, capture_output=True, text=True)
    assert (result.stdout.splitlines(), result.stderr) == (list(EXPECTED.values()), "")
    assert not list(tmp_path.iterdir())
