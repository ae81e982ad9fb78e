"""What every executor offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from ..utils import BASE_BUILTIN_MODULES

DEFAULT_MAX_LEN_OUTPUT = 50000
MAX_EXECUTION_TIME_SECONDS = 30


class InterpreterError(ValueError):
    """Code failed. `logs` holds what it had printed."""

    logs = ""


class ExecutionTimeoutError(InterpreterError):
    """Code ran in this process for longer than it may."""


@dataclass
class CodeOutput:
    """What one step of code did: its answer or the value of its last expression, and what it printed."""

    output: Any
    logs: str
    is_final_answer: bool


class PythonExecutor(ABC):
    """Runs a `CodeAgent`'s code. Derive from it to run code your own way, and pass that as `executor=`."""

    @abstractmethod
    def send_tools(self, tools: dict[str, Any]) -> None:
        """Sets the functions that code can call."""

    @abstractmethod
    def send_variables(self, variables: dict[str, Any]) -> None:
        """Sets global variables."""

    @abstractmethod
    def __call__(self, code_action: str) -> CodeOutput:
        """Runs one step, and raises if the code fails."""


class BuiltInExecutor(PythonExecutor):
    """The base of our own executors."""

    def __init__(self, imports: list[str] | None, max_print_outputs_length: int | None) -> None:
        self.additional_authorized_imports = list(imports or [])
        self.authorized_imports = sorted({*BASE_BUILTIN_MODULES, *self.additional_authorized_imports})
        self.max_print_outputs_length = max_print_outputs_length or DEFAULT_MAX_LEN_OUTPUT
        #: The variables that `send_variables` set outside a run, which outlast a reset.
        self._presets: dict[str, Any] = {}

    def run_code_raise_errors(self, code: str) -> CodeOutput:
        """The same as calling the executor."""
        return self(code)
