"""The exceptions. `smolith.utils` exports them."""

from __future__ import annotations

import builtins
from typing import Any


class AgentError(Exception):
    """The base of every error of a run.

    `kind` names the cause of an error that ended a run: "config", "auth", "model", "refusal",
    "context_full", "executor", "journal", "diverged", "callback" or "cancelled".
    """

    kind: str | None = None
    #: The `RunResult`, if the run was paused or ran out of steps or budget.
    result: Any = None

    def __init__(self, message: Any, logger: Any = None) -> None:
        super().__init__(message)
        self.message = message
        if logger is not None:
            logger.log_error(message)

    def dict(self) -> builtins.dict[str, str]:
        """The error's `type` and `message`."""
        return {"type": type(self).__name__, "message": str(self.message)}


class AgentParsingError(AgentError):
    """The model's reply held no usable action."""


class AgentExecutionError(AgentError):
    """An action failed."""


class AgentMaxStepsError(AgentError):
    """The steps ran out before there was an answer."""


class AgentToolCallError(AgentExecutionError):
    """A tool was called with the wrong arguments."""


class AgentToolExecutionError(AgentExecutionError):
    """A tool failed, or does not exist."""


class AgentGenerationError(AgentError):
    """The model gave no reply."""


class AgentBudgetError(AgentError):
    """A budget ended the run. `result.limit` says which."""


class AgentPausedError(AgentError):
    """The run waits in its journal for `result.approvals` to be decided."""


class _ConfigError(AgentError, ValueError):
    """A wrong argument, which callers may catch as either base."""


_BY_KIND: dict[str, type[AgentError]] = {
    "config": _ConfigError,
    "auth": AgentGenerationError,
    "model": AgentGenerationError,
    "refusal": AgentGenerationError,
    "context_full": AgentGenerationError,
    "executor": AgentExecutionError,
}


def of_kind(kind: str, message: str) -> AgentError:
    """The exception for a native error."""
    error = _BY_KIND.get(kind, AgentError)(message)
    error.kind = kind
    return error


def interrupted() -> AgentError:
    return of_kind("cancelled", "Agent interrupted.")
