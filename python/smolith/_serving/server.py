"""Runs a Python agent for a native server, which asks for each turn of each of its conversations."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator

from .. import _native
from .._agents.base import MultiStepAgent
from .._bridge import calling, jobs, threads
from .._bridge.values import Values
from .._runtime import native_agent
from .._runtime.conversation import Conversation, conversation_of
from .._runtime.requests import RunRequests
from .._runtime.state import Run, Served, called_with
from .._types.errors import AgentBudgetError, AgentError, AgentMaxStepsError, AgentPausedError
from .._types.overrides import is_overridden


class _Turns(jobs.RequestHandler):
    def __init__(self, agent: MultiStepAgent) -> None:
        self._agent, self._template = agent, conversation_of(agent)
        self._conversations: dict[str, Conversation] = {}
        # An executor that cannot serve several conversations had better say so at the start.
        self._first: Conversation | None = self._template.spare(agent)

    async def run(self, job: _native.Job) -> None:
        ended: _native.ConversationEnded
        async for ended in jobs.JobDriver(job, self).async_news():
            self._conversations.pop(ended.conversation, None)

    async def serve(self, request: _native.TakeTurn) -> None:
        agent, key, turn = self._agent, request.conversation, request.turn
        if turn.has_files and agent._writes_code and not native_agent.sandbox_of(self._template.python_executor):
            raise ValueError("This agent's executor has no workspace for attached files.")
        if key not in self._conversations:
            self._conversations[key], self._first = self._first or self._template.spare(agent), None
        # The server reads these endings from the events.
        endings = contextlib.suppress(AgentBudgetError, AgentMaxStepsError, AgentPausedError)
        with endings, called_with(served=Served(turn, agent, self._conversations[key])):
            if turn.task is None:
                await agent.aresume(turn.run_id)
            elif is_overridden(agent, "run") and not is_overridden(agent, "arun"):
                await calling.call(agent.run, turn.task)
            else:
                await agent.arun(turn.task)

    def describe(self, request: _native.Request, error: BaseException) -> tuple[str, str]:
        if isinstance(error, AgentError) and error.kind:
            return error.kind, str(error)
        return (
            ("config", str(error))
            if isinstance(error, ValueError)
            else ("callback", f"{type(error).__name__}: {error}")
        )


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
    # On a loop, a tool that blocks gets a thread, and so holds up neither other runs nor Stop.
    turns, loop = _Turns(agent), threads.spare_loop(calling.running_loop())
    journal = agent.journal._native if agent.journal else None
    with _stopping_on_signals(hosting), _interpreter(agent, loop) as interpreter:
        job = hosting.run(native_agent.outline(agent), interpreter, journal, stdout)
        serving = asyncio.run_coroutine_threadsafe(turns.run(job), loop)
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


@contextlib.contextmanager
def _interpreter(agent: MultiStepAgent, loop: asyncio.AbstractEventLoop) -> Iterator[_native.Agent | None]:
    """The agent that runs MCP hosts' own code, each in a sandbox of its own. `loop` serves the calls of that code."""
    executor = conversation_of(agent).python_executor
    if (sandbox := native_agent.sandbox_of(executor)) is None:
        yield None
        return
    run = Run(agent, reset=False)
    run.conversation, run.values, run.approver = Conversation(agent), Values(), agent._approver()
    run.toolbox = agent._toolbox(native_agent.callables_of(agent, executor), run.values)
    run.close()  # It only holds the tools, so `agent.interrupt` must pass it over.
    interpreter = native_agent.build(agent, executor, sandbox, approver=run.approver, is_shared=True)
    calls = asyncio.run_coroutine_threadsafe(jobs.wait_async(interpreter.requests(), RunRequests(run)), loop)
    try:
        yield interpreter
    finally:
        calls.cancel()
