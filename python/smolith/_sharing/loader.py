"""Runs a saved tool's source. The sandbox runs this very module for a tool that is not trusted."""

from __future__ import annotations

import builtins
import itertools
import linecache
import sys
import types
from typing import Any

_numbers = itertools.count(1)


def run(code: str) -> dict[str, Any]:
    """The module's variables. Its imports of smolagents get smolith."""
    module = types.ModuleType(f"_smolith_tool_{next(_numbers)}")
    vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import}
    # Dataclasses and type hints look their module up by name, and tracebacks its lines.
    sys.modules[module.__name__] = module
    file = f"<{module.__name__}>"
    linecache.cache[file] = (len(code), None, code.splitlines(keepends=True), file)
    exec(compile(code, file, "exec", dont_inherit=True), vars(module))
    return vars(module)


def make(code: str, name: str | None, arguments: dict[str, Any], positional: list[Any]) -> Any:
    """The tool that the source calls `name`, or else the last one that it defines."""
    from smolith import Tool, tool

    variables = run(code)
    if name is not None:
        if name not in variables:
            raise ValueError(f"The code should define `{name}`, and does not.")
        found = variables[name]
    else:
        classes = [each for each in variables.values() if isinstance(each, type) and issubclass(each, Tool)]
        own: list[Any] = [each for each in classes if each.__module__ == variables["__name__"]]
        if not (candidates := own or [each for each in variables.values() if isinstance(each, Tool)]):
            raise ValueError("The code defines no tool: expected a subclass of Tool, or a function under @tool.")
        found = candidates[-1]
    if isinstance(found, type):
        return found(*positional, **arguments)
    if arguments:
        raise TypeError(f"This tool is a function, so it has no constructor to take {sorted(arguments)}.")
    return found if isinstance(found, Tool) else tool(found)


def _import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
    if level == 0 and name.partition(".")[0] == "smolagents":
        name = "smolith" + name.removeprefix("smolagents")
    return builtins.__import__(name, globals, locals, fromlist, level)
