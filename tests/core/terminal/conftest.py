import contextlib

import pytest

from tests.support.terminal import Machine


@pytest.fixture
def machine(tmp_path):
    with contextlib.closing(Machine(tmp_path)) as machine:
        yield machine
