import contextlib

import pytest

from tests.support.bridge_process import BridgeProcess
from tests.support.bridge_roll import fake_of


@contextlib.contextmanager
def running(name, platform, home, env=None, **options):
    """A bridge's process. Whatever a test has it do, it must not have shown a secret by the end."""
    with BridgeProcess.bundled(name, home, platform.env() | (env or {}), **options) as bridge:
        yield bridge
    assert not [secret for secret in platform.secrets if secret in bridge.output]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """Gives each bridge one process for a whole module, since a start costs more than most tests."""
    pairs = {}
    with contextlib.ExitStack() as stack:

        def pair(name):
            if name not in pairs:
                platform = stack.enter_context(fake_of(name)())
                bridge = stack.enter_context(running(name, platform, tmp_path_factory.mktemp(name)))
                pairs[name] = platform, bridge
            pairs[name][1].event("ready")
            return pairs[name]

        yield pair


@pytest.fixture
def platform(name, shared):
    return shared(name)[0]


@pytest.fixture
def bridge(name, shared):
    """The shared process. Tests tell their messages apart by text, and leave it in working order."""
    return shared(name)[1]


@pytest.fixture
def own_platform(name):
    with fake_of(name)() as platform:
        yield platform


@pytest.fixture
def start(name, own_platform, tmp_path):
    """Starts a process of the test's own on `own_platform`. Calling it again is a restart."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(running(name, own_platform, tmp_path, **options))
