"""Stands in for the smolith package inside the sandbox, where an untrusted tool lives."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from typing import Any

from .._function_type_hints_utils import argument_hints, description_of, get_json_schema
from .._types.instances import build_argument, needs_building
from .._types.limits import default_of, value_of
from . import loader

_DESCRIBED = ("name", "description", "inputs", "output_type", "output_schema")
_loaded: list[Tool] = []


class Tool:
    is_initialized = False
    needs_approval: Any = False
    output_schema: Any = None
    forward: Callable[..., Any]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def setup(self) -> Any:
        pass

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self.is_initialized:
            _wait(self.setup())
            self.is_initialized = True
        return _wait(self.forward(*args, **kwargs))


def tool(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    if function is None:
        return lambda function: tool(function, **options)
    schema, made = get_json_schema(function)["function"], Tool()
    kind = schema.get("return", {}).get("type")
    hints, signature = argument_hints(function), inspect.signature(function)

    def forward(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind_partial(*args, **kwargs)
        for name, parameter in signature.parameters.items():
            if (value := bound.arguments.get(name)) is not None and needs_building(hints.get(name, Any)):
                bound.arguments[name] = build_argument(name, hints[name], value)
            elif (
                name not in bound.arguments
                and (default := default_of(parameter, hints.get(name))) is not parameter.empty
            ):
                bound.arguments[name] = value_of(default)
        return function(*bound.args, **bound.kwargs)

    vars(made).update(options, name=schema["name"], description=description_of(schema), forward=forward)
    vars(made).update(inputs=schema["parameters"]["properties"], output_type=kind if isinstance(kind, str) else "any")
    return made


def serve(recipe: list[Any], arguments: dict[str, Any] | None) -> Any:
    """Calls the tool or, given no arguments, describes it."""
    if not _loaded:
        _loaded.append(loader.make(*recipe))
    return _describe(_loaded[0]) if arguments is None else _call(_loaded[0], arguments)


def _describe(made: Tool) -> dict[str, Any]:
    described = {name: getattr(made, name, None) for name in _DESCRIBED}
    parameters = inspect.signature(made.forward).parameters
    optional = [name for name, each in parameters.items() if each.default is not each.empty]
    flags = {name: bool(getattr(made, name, False)) for name in ("needs_approval", "safe_to_repeat")}
    return described | flags | {"order": list(parameters), "optional": optional}


def _call(made: Tool, arguments: dict[str, Any]) -> Any:
    result = made(**arguments)
    if getattr(made, "output_type", None) in ("image", "audio") and isinstance(result, str | os.PathLike):
        # The path means nothing outside the sandbox.
        with open(result, "rb") as file:
            return file.read()
    return result


def _wait(result: Any) -> Any:
    if not inspect.isawaitable(result):
        return result
    import asyncio
    import concurrent.futures

    async def wait() -> Any:
        return await result

    # An async tool may call another, and then this thread has a loop already.
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, wait()).result()
