"""The private modules of release 0.1, which its pickles and saved tools still name."""

from __future__ import annotations

import sys
from functools import partial
from types import ModuleType

from ._imports import load

_MOVED = {
    "_agent": "_agents.base",
    "_code_agent": "_agents.code_agent",
    "_console": "_types.console",
    "_desk": "_runtime.conversation",
    "_errors": "_types.errors",
    "_executor": "_executors.base",
    "_image": "_types.image",
    "_prompts": "_runtime.templates",
    "_results": "_memory.results",
    "_retrying": "_types.retrying",
    "_sandbox": "_executors.sandbox",
    "_steps": "_memory.steps",
    "_tool_calling_agent": "_agents.tool_calling_agent",
    "_unsafe": "_executors.unsafe",
    "models._messages": "_memory.messages",
    "tools._interpreter": "default_tools",
}
_RENAMED = {"Desk": "Conversation"}


def _find(home: str, name: str) -> object:
    # Whatever scans `sys.modules` asks for names like `__file__`, which must not cause an import.
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(load(home), _RENAMED.get(name, name))


def register() -> None:
    for old, home in _MOVED.items():
        module = sys.modules[f"smolith.{old}"] = ModuleType(f"smolith.{old}")
        vars(module)["__getattr__"] = partial(_find, home)
