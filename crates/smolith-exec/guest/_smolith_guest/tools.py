"""The host's tools, as ordinary functions."""

from __future__ import annotations

import _thread
import sys

from . import interrupts, values
from .exceptions import exception_of
from .steps import STEP, FinalAnswer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .channel import Channel
    from .output import Output

# As an answer, these would arrive as `<generator object …>`.
_LAZY = (type(each for each in ""), map, filter, zip)


class Tools:
    def __init__(self, channel: Channel, output: Output) -> None:
        self._channel = channel
        self._output = output
        self._main_thread = _thread.get_ident()
        self._checks_answer: Callable[..., Any] | None = None
        self.functions: dict[str, Callable[..., Any]] = {}
        # The step's first answer, encoded. It stands even if the code catches the exception.
        self.answer: tuple[Any, list[Any]] | None = None
        self.replace([])

    def replace(self, specs: list[dict[str, Any]]) -> None:
        self.functions = {spec["name"]: self._function(spec) for spec in specs}
        self._checks_answer = self.functions.get("final_answer")

        def final_answer(*args: Any, **kwargs: Any) -> None:
            """Ends the task with this answer."""
            self._finish(args, kwargs)

        final_answer.__qualname__ = "final_answer"
        self.functions["final_answer"] = final_answer

    def call(self, name: str, arguments: dict[str, Any]) -> Any:
        if interrupts.count or self.answer is not None:
            self._refuse_if_over()
        if interrupts.is_between_steps and _thread.get_ident() == self._main_thread:
            raise RuntimeError("no tool can be called while variables are loaded or saved")
        is_plain = "$" not in arguments and all(map(values.is_plain, arguments.values()))
        encoded, buffers = (arguments, []) if is_plain else values.encode(arguments)
        self._output.flush_lines()
        call = {"tool": name, "arguments": encoded, "is_concurrent": self._is_concurrent()}
        _, reply, received = self._channel.request("call", call, buffers)
        if "value" in reply:
            value = reply["value"]
            return values.decode(value, received) if type(value) in (dict, list) else value
        if "error" in reply:
            raise exception_of(reply)
        raise interrupts.Interrupted

    def _is_concurrent(self) -> bool:
        """Whether another call may come before this one returns. An idle pool or a library's thread makes none."""
        if _thread.get_ident() != self._main_thread:
            return True
        return _thread._count() > 0 and any(
            frame.f_code.co_filename.startswith(STEP) or frame.f_globals is globals()
            for thread, top in sys._current_frames().items()
            if thread != self._main_thread
            for frame in interrupts.stack(top)
        )

    def _refuse_if_over(self) -> None:
        interrupts.check()
        if self.answer is not None:
            interrupts.unwind(FinalAnswer(None))

    def _finish(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._refuse_if_over()
        if self._checks_answer is not None:
            answer = self._checks_answer(*args, **kwargs)
        elif len(args) + len(kwargs) == 1:
            [answer] = *args, *kwargs.values()
        else:
            raise TypeError("final_answer() takes exactly one argument: the answer")
        if isinstance(answer, _LAZY):
            answer = list(answer)
        self.answer = values.encode(answer)
        raise FinalAnswer(answer)

    def _function(self, spec: dict[str, Any]) -> Callable[..., Any]:
        name, names = spec["name"], spec["parameters"]

        def function(*args: Any, **kwargs: Any) -> Any:
            if not args:
                return self.call(name, kwargs)
            if len(args) > len(names):
                raise TypeError(f"{name}({', '.join(names)}) was given {len(args)} arguments")
            arguments = dict(zip(names, args, strict=False))
            for key in kwargs:
                if key in arguments:
                    raise TypeError(f"{name}() got multiple values for argument {key!r}")
            return self.call(name, arguments | kwargs)

        function.__name__ = function.__qualname__ = name
        function.__doc__ = spec["description"]
        listed = ", ".join(key if key in spec["required"] else f"{key}=None" for key in names)
        function.__text_signature__ = f"({listed})"  # type: ignore[attr-defined]
        return function
