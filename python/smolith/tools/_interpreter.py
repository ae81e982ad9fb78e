"""Python as a tool, for agents that do not act in code."""

from __future__ import annotations

from typing import Any

from ..utils import BASE_BUILTIN_MODULES
from ._tool import Tool


class PythonInterpreterTool(Tool):
    """Runs each snippet in a new sandbox.

    Args:
        authorized_imports: Packages that the code may import besides the standard library.
        timeout_seconds: How long a snippet may run.
    """

    name = "python_interpreter"
    description = "Runs Python code. Returns what it printed and the value of its last expression."
    inputs = {"code": {"type": "string", "description": "A whole program: nothing is kept between calls."}}
    output_type = "string"
    safe_to_repeat = True

    def __init__(
        self, *args: Any, authorized_imports: list[str] | None = None, timeout_seconds: float | None = 30, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.authorized_imports = sorted({*BASE_BUILTIN_MODULES, *(authorized_imports or ())})
        self.timeout_seconds = timeout_seconds
        if authorized_imports:
            self.description += f" It can import the standard library and {', '.join(authorized_imports)}."

    def forward(self, code: str) -> str:
        from ..local_python_executor import LocalPythonExecutor

        executor = LocalPythonExecutor(self.authorized_imports, timeout_seconds=self.timeout_seconds)
        try:
            result = executor(code)
        finally:
            executor.cleanup()
        return f"Stdout:\n{result.logs}\nOutput: {result.output}"
