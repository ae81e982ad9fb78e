"""Tools: the functions that an agent can call."""

from __future__ import annotations

from .. import _lazy
from ._decorator import tool
from ._tool import AUTHORIZED_TYPES, BaseTool, Tool

_HOMES: dict[str, str] = {}

__all__ = ["AUTHORIZED_TYPES", "BaseTool", "Tool", "tool"]
__getattr__ = _lazy.exports(__name__, _HOMES)
