"""`smolith serve --agent MODULE:NAME`, and the same for `mcp`."""

from __future__ import annotations

import importlib
import os
import signal
import sys

from .. import _native
from .._agents.base import MultiStepAgent
from . import server

_WRONG_USAGE = 2


def main(arguments: list[str]) -> int:
    try:
        hosting = _native.Hosting(arguments)
    except ValueError:
        # The command has the full message, or the help.
        return _native.command(arguments)
    try:
        name, stdout = hosting.agent_name(), server.claim_stdout(hosting)
        agent = _load(name or "")
        for stop in hosting.ending_signals():
            signal.signal(stop, signal.default_int_handler)
        server.host(agent, hosting, stdout)
    except ValueError as error:
        print(f"error: {error}", file=sys.stderr)
        return _WRONG_USAGE
    return 0


def _load(name: str) -> MultiStepAgent:
    place, _, attribute = name.rpartition(":") if ":" in name else (name, "", "agent")
    folder, module = os.path.split(place.removesuffix(".py"))
    sys.path.insert(0, os.path.abspath(folder))
    try:
        found = getattr(importlib.import_module(module), attribute, None)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise ValueError(f"there is no module {place!r}: give one like app:agent or folder/app.py:agent") from None
    if callable(found) and not isinstance(found, MultiStepAgent):
        found = found()
    if not isinstance(found, MultiStepAgent):
        raise ValueError(f"{place} has no agent named {attribute!r}: name an agent, or a function that returns one")
    return found
