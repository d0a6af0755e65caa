"""Every bundled bridge, its fake, and what it can do."""

import importlib.util

import pytest

from tests.fakes.platform import FEATURES, OPTIONAL_METHODS, Platform
from tests.support.bridge_process import BRIDGES, manifest_of

NAMES = sorted(manifest.parent.name for manifest in BRIDGES.glob("*/channel.json"))
OWN_TESTS = {"a2a": "tests/bridges/test_a2a.py", "nats": "tests/real/test_nats.py"}
"""Bridges to no chat platform. The contract has nothing to say to them, so each names its own tests."""
_MANIFEST_FEATURES = {"buttons", "can_edit"}


def fake_of(name):
    """The subclass of `Platform` in tests/fakes/NAME.py, or None if there is no such file."""
    module = f"tests.fakes.{name.replace('-', '_')}"
    if not importlib.util.find_spec(module):
        return None
    members = vars(importlib.import_module(module)).values()
    classes = [each for each in members if isinstance(each, type) and each.__module__ == module]
    [fake] = [each for each in classes if issubclass(each, Platform)]
    return fake


def features_of(name):
    stated = {feature for feature in _MANIFEST_FEATURES if manifest_of(name).get(feature)}
    fake = fake_of(name)
    extras = {
        each
        for each, method in OPTIONAL_METHODS.items()
        if getattr(fake, method) is not getattr(Platform, method)
    }
    return (FEATURES.keys() - fake.lacks) | stated | extras


def each_bridge(*needs):
    """Run a test, as `name`, for each bridge whose platform has these features."""
    assert set(needs) <= FEATURES.keys() | OPTIONAL_METHODS.keys() | _MANIFEST_FEATURES
    return pytest.mark.parametrize("name", [n for n in NAMES if fake_of(n) and features_of(n) >= set(needs)])
