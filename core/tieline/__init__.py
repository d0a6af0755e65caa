"""Your coding agent, in the chat apps you already use."""

import sys

VERSION = "0.2.0.dev0"

if sys.version_info < (3, 15):  # noqa: UP036 - An editable install skips `requires-python` after a pull.
    sys.exit("tieline needs Python 3.15 or newer. In a clone, run `make run PYTHON=python3.15`.")
