"""An agent as another agent's tool."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from .._bridge.values import Values
from .._memory.results import RunResult
from .._types.errors import AgentError
from ..tools._spec import spec_of
from . import native_agent

if TYPE_CHECKING:
    from .._agents.base import MultiStepAgent
    from .run import Run

INPUTS = {
    "task": {"type": "string", "description": "What to do, in full: the agent sees nothing else."},
    "additional_args": {"type": "object", "description": "Variables to hand over, by name.", "nullable": True},
}

_current: contextvars.ContextVar[Errand | None] = contextvars.ContextVar("smolith_errand", default=None)


def spec_of_agent(agent: MultiStepAgent) -> dict[str, Any]:
    return spec_of(SimpleNamespace(name=agent.name, description=agent.description, inputs=INPUTS, output_type="string"))


class Errand:
    """One call of a managed agent. `run` may be overridden to return anything, so how it ended is noted here."""

    def __init__(self, agent: MultiStepAgent, task: str) -> None:
        self._agent = agent
        self._run: Run | None = None
        self.brief = native_agent.outline(agent).brief(task)

    @contextlib.contextmanager
    def under_way(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def report(self, result: Any) -> Any:
        """What the manager is told."""
        answer = result.output if isinstance(result, RunResult) else result
        if self._run is None:
            return answer
        values, summary = Values(), self._agent.provide_run_summary
        report, failure = self._run.outcome.report(self._run.native, values.dump(answer), summary)
        if failure is not None:
            raise AgentError(failure[1])
        return values.load(report)


def note_ending(run: Run) -> None:
    if (errand := _current.get()) is not None and errand._agent is run.agent:
        errand._run = run
