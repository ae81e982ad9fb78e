"""Takes the turns that a native server asks for, each conversation at a desk of its own."""

from __future__ import annotations

import asyncio
import contextlib
import os
import sys
from typing import TYPE_CHECKING

from . import _blueprint, _desk, _lending, _native, _scope, _seat, _threads
from ._errors import AgentBudgetError, AgentError, AgentMaxStepsError, AgentPausedError
from ._pump import Pump, Server

if TYPE_CHECKING:
    from ._agent import MultiStepAgent


class _Turns(Server):
    def __init__(self, agent: MultiStepAgent) -> None:
        self._agent, self._home = agent, _desk.desk_of(agent)
        self._desks: dict[str, _desk.Desk] = {}
        # An executor that cannot serve several conversations had better say so at the start.
        self._first: _desk.Desk | None = self._home.spare(agent)

    async def run(self, job: _native.Job) -> None:
        async for _, key in Pump(job, self).async_news():
            self._desks.pop(key, None)

    async def serve(self, kind: str, payload: tuple[str, _native.ServedTurn]) -> None:
        agent, (key, turn) = self._agent, payload
        if turn.has_files and agent._writes_code and not _blueprint.has_sandbox(agent):
            raise ValueError("This agent's executor has no workspace for attached files.")
        if key not in self._desks:
            self._desks[key], self._first = self._first or self._home.spare(agent), None
        _seat.current.set(_seat.Seat(agent, self._desks[key], turn))
        # The server reads these endings from the events.
        with contextlib.suppress(AgentBudgetError, AgentMaxStepsError, AgentPausedError):
            if turn.task is None:
                await agent.aresume(turn.run_id)
            elif _blueprint.overrides(agent, "run") and not _blueprint.overrides(agent, "arun"):
                await _scope.call(agent.run, turn.task)
            else:
                await agent.arun(turn.task)

    def describe(self, kind: str, error: BaseException) -> tuple[str, str]:
        if isinstance(error, AgentError) and error.kind:
            return error.kind, str(error)
        return ("config", str(error)) if isinstance(error, ValueError) else super().describe(kind, error)


def claim_stdout(hosting: _native.Hosting) -> int | None:
    """If the protocol needs stdout, a descriptor for it. All else that is printed then goes to stderr."""
    if not hosting.speaks_on_stdout():
        return None
    descriptor = os.dup(1)
    os.dup2(2, 1)
    sys.stdout.flush()
    return descriptor


def host(agent: MultiStepAgent, hosting: _native.Hosting, stdout: int | None) -> None:
    """Serves until Ctrl-C, or until an MCP host hangs up."""
    turns = _Turns(agent)
    journal = agent.journal._native if agent.journal else None
    with _lending.lend(agent) if _blueprint.has_sandbox(agent) else contextlib.nullcontext() as interpreter:
        job = hosting.run(_blueprint.outline(agent), interpreter, journal, stdout)
        # On a loop, a tool that blocks gets a thread, and so holds up neither other runs nor Stop.
        serving = asyncio.run_coroutine_threadsafe(turns.run(job), _threads.spare_loop(_scope.running_loop()))
        try:
            serving.result()
        except KeyboardInterrupt:
            hosting.stop()
            serving.result()
