"""The benchmarks, for Linux: `python -m tests.bench [NAME...]`. Each prints Markdown tables.

With no name all but the long ones run. A wrong answer fails its benchmark; no figure does.
"""

import argparse
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

USUAL = ["gateway", "bridges", "agents", "commands", "crew", "large", "render"]
LONG = ["soak", "fleet"]


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    return f"{os.cpu_count()} cores ({processor}), Python {platform.python_version()}"


def main():
    parser = argparse.ArgumentParser(prog="tests.bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(USUAL + LONG))
    names = parser.parse_args().names or USUAL
    if unknown := set(names) - {*USUAL, *LONG}:
        parser.error(f"there is no benchmark {min(unknown)}: choose from {', '.join(USUAL + LONG)}")
    print(machine())
    failed = []
    for name in names:
        print(f"\n## {name} (load average {os.getloadavg()[0]:.1f})", flush=True)
        # A process each, so that one's leftovers cannot slow the fakes of the next.
        if subprocess.run([sys.executable, "-m", f"tests.bench.{name}"]).returncode:
            failed.append(name)
    sys.exit(f"\nFailed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
