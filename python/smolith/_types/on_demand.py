"""Attributes that cost too much to work out unasked."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class OnDemand:
    """As `functools.cached_property`, but it can be added to a finished dataclass, and holds no lock."""

    def __init__(self, name: str, compute: Callable[[Any], Any]) -> None:
        self._name, self._compute = name, compute

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return None if instance is None else vars(instance).setdefault(self._name, self._compute(instance))
