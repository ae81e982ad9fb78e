"""Modules that import their parts on first use, which keeps start-up short."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable


def exports(package: str, homes: dict[str, str]) -> Callable[[str], object]:
    """A module's `__getattr__`, given the relative module in which each of its names lives."""

    def find(name: str) -> object:
        module = sys.modules[package]
        if name not in homes:
            if f".{name}" in homes.values():
                return importlib.import_module(f".{name}", module.__package__)
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        found = getattr(importlib.import_module(homes[name], module.__package__), name)
        setattr(module, name, found)
        return found

    return find
