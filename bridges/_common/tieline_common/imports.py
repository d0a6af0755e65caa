"""Keeps a library from loading parts that a bridge never uses, and would pay for at every start."""

import sys
from types import ModuleType
from typing import Any


class _Hollow(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return object


def leave_out(*optional: str) -> None:
    """Make these modules look uninstalled, for a library that does without them."""
    modules: dict[str, Any] = sys.modules
    modules.update(dict.fromkeys(optional))


def hollow_out(*names: str) -> None:
    """Stand in for modules that a library insists on importing, but only names in annotations."""
    for name in names:
        sys.modules[name] = _Hollow(name)
        if "." in name:
            package, _, module = name.rpartition(".")
            setattr(sys.modules[package], module, sys.modules[name])
