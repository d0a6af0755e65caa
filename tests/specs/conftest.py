"""Tests against published specifications, in the directory that `--specs` names."""

import json
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--specs", type=Path, required=True, help="the directory of the specification files")


@pytest.fixture(scope="session")
def load_spec(request):
    return lambda file_name: json.loads((request.config.getoption("specs") / file_name).read_bytes())
