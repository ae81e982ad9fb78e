"""Takes the turns that a native server asks for, each conversation at a conversation of its own."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .. import _native
from .._bridge import calling, threads
from .._bridge.jobs import JobDriver, RequestHandler
from .._runtime import native_agent, seat
from .._runtime.conversation import Conversation, conversation_of
from .._types.errors import AgentBudgetError, AgentError, AgentMaxStepsError, AgentPausedError
from . import interpreter

if TYPE_CHECKING:
    from .._agents.base import MultiStepAgent


class _Turns(RequestHandler):
    def __init__(self, agent: MultiStepAgent) -> None:
        self._agent, self._home = agent, conversation_of(agent)
        self._conversations: dict[str, Conversation] = {}
        # An executor that cannot serve several conversations had better say so at the start.
        self._first: Conversation | None = self._home.spare(agent)

    async def run(self, job: _native.Job) -> None:
        async for _, key in JobDriver(job, self).async_news():
            self._conversations.pop(key, None)

    async def serve(self, kind: str, payload: tuple[str, _native.ServedTurn]) -> None:
        agent, (key, turn) = self._agent, payload
        if turn.has_files and agent._writes_code and not native_agent.has_sandbox(agent):
            raise ValueError("This agent's executor has no workspace for attached files.")
        if key not in self._conversations:
            self._conversations[key], self._first = self._first or self._home.spare(agent), None
        seat.current.set(seat.Seat(agent, self._conversations[key], turn))
        # The server reads these endings from the events.
        with contextlib.suppress(AgentBudgetError, AgentMaxStepsError, AgentPausedError):
            if turn.task is None:
                await agent.aresume(turn.run_id)
            elif native_agent.overrides(agent, "run") and not native_agent.overrides(agent, "arun"):
                await calling.call(agent.run, turn.task)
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
    lending = interpreter.lend(agent) if native_agent.has_sandbox(agent) else contextlib.nullcontext()
    with _stopping_on_signals(hosting), lending as lent:
        job = hosting.run(native_agent.outline(agent), lent, journal, stdout)
        # On a loop, a tool that blocks gets a thread, and so holds up neither other runs nor Stop.
        serving = asyncio.run_coroutine_threadsafe(turns.run(job), threads.spare_loop(calling.running_loop()))
        try:
            serving.result()
        except (KeyboardInterrupt, SystemExit) as stop:
            hosting.stop()
            serving.result()
            if isinstance(stop, SystemExit):
                raise


@contextlib.contextmanager
def _stopping_on_signals(hosting: _native.Hosting) -> Iterator[None]:
    """Stops the server on each signal that the program does not handle. One that would have killed it still ends it."""
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in hosting.ending_signals() if is_main}
    replaced = {number: old for number, old in handlers.items() if old in (signal.SIG_DFL, signal.default_int_handler)}
    deadly: list[int] = []

    def stop(number: int, frame: object) -> None:
        hosting.stop()
        if replaced[number] == signal.SIG_DFL:
            deadly.append(number)

    for number in replaced:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number, old in replaced.items():
            signal.signal(number, old)
    if deadly:
        sys.exit(128 + deadly[0])
