"""Calls the Python tools that Rust asks for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from .._bridge import calling
from .._bridge.values import Values
from .._types.overrides import is_overridden
from ..agent_types import handle_agent_output_types
from . import Tool
from ._host_files import ModelCall

#: The tool through which code reaches the methods that a host object exposes.
METHOD_TOOL = "_call_method"
_MEDIA = ("image", "audio")

#: The result and None, or None and the name and message of the exception, which the model is told.
Outcome = tuple[Any, tuple[str, str] | None]


class Toolbox:
    """Some tools by name, with the codec for their arguments and results."""

    def __init__(self, tools: Mapping[str, Any], values: Values) -> None:
        self.tools = tools
        self.values = values
        #: Takes every call, for an agent that overrides how tools are called.
        self.execute: Callable[[str, Any], Any] | None = None
        self.keeps_results = False
        self._results: dict[str, list[Any]] = {}
        #: For code in this process, where to leave each exception so that the code can catch that very one.
        self.raised: dict[tuple[str, str], Exception] | None = None

    def is_async(self, name: str) -> bool:
        tool = self.tools.get(name)
        return calling.is_async(getattr(tool, "forward", tool))

    def call(self, name: str, arguments: Any) -> Outcome:
        """Blocks until the tool has answered, whatever its kind."""
        try:
            loaded = self.values.load_arguments(arguments)
            with ModelCall(self.values, loaded) as call:
                if name == METHOD_TOOL:
                    result = calling.resolve(self.values.objects.call(**loaded))
                elif self.execute is not None:
                    result = calling.resolve(self.execute(name, loaded))
                else:
                    tool = self.tools[name]
                    result = _typed(calling.resolve(tool(**self.bind(loaded))), tool)
            call.note_result(result)
            return self.dump(name, result), None
        except Exception as error:
            return None, self._failure(error)

    async def call_on_loop(self, name: str, arguments: Any) -> Outcome:
        """An async tool is awaited as it is. Any other gets a thread."""
        tool: Any = self.tools.get(name)
        is_usual = (isinstance(tool, Tool) and not is_overridden(tool, "__call__")) or calling.is_async(tool)
        if self.execute is not None or not is_usual or not self.is_async(name):
            return await calling.off_loop(lambda: self.call(name, arguments))  # type: ignore[no-any-return]
        try:
            loaded = await calling.convert(self.values.load_arguments, arguments)
            with ModelCall(self.values, loaded) as call:
                if not getattr(tool, "is_initialized", True):
                    await calling.call(tool._prepare)
                result = _typed(await calling.call(getattr(tool, "forward", tool), **self.bind(loaded)), tool)
            call.note_result(result)
            return await calling.convert(lambda each: self.dump(name, each), result), None
        except Exception as error:
            return None, self._failure(error)

    def bind(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """What a tool gets for the arguments that the model gave."""
        return arguments

    def _failure(self, error: Exception) -> tuple[str, str]:
        failure = failure_of(error)
        if self.raised is not None:
            self.raised[failure] = error
        return failure

    def dump(self, name: str, result: Any) -> Any:
        encoded = self.values.dump(result)
        if self.keeps_results:
            self._results.setdefault(name, []).append(result)
        return encoded

    def take_result(self, name: str, default: Any) -> Any:
        """The object behind the oldest result of this tool that the run's stream has yet to hand out."""
        results = self._results.get(name)
        return results.pop(0) if results else default

    async def needs_approval(self, name: str, arguments: Any) -> bool:
        """A rule that fails asks the user."""
        try:
            return bool(await calling.call(self.tools[name].needs_approval, **self.values.load_arguments(arguments)))
        except Exception:
            return True


def _typed(result: Any, tool: Any) -> Any:
    if result is not None and getattr(tool, "output_type", None) in _MEDIA:
        return handle_agent_output_types(result, tool.output_type)
    return result


def failure_of(error: Exception) -> tuple[str, str]:
    """The name of the nearest built-in class, by which code can catch the exception, and what the model is told."""
    kind = next(base for base in type(error).__mro__ if base.__module__ == "builtins")
    if type(error) is KeyError and len(error.args) == 1:
        # Its text quotes the key, and the code's own KeyError would quote that again.
        return "KeyError", str(error.args[0])
    return kind.__name__, str(error) if kind is type(error) else f"{type(error).__name__}: {error}"
