"""One run of an agent, from taking a conversation to giving it back, on a thread or on a loop."""

from __future__ import annotations

import contextlib
import functools
import time
import weakref
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any

from .. import _native
from .._bridge import calling, jobs
from .._bridge.values import LiveValues, Values
from .._types.console import Styled, warn
from .._types.errors import AgentError, interrupted
from ..agent_types import handle_agent_output_types
from ..memory import FinalAnswerStep
from . import native_agent, seat
from .conversation import Conversation, conversation_of
from .hooks import Hooks
from .news import Scribe
from .requests import delegation

if TYPE_CHECKING:
    from .._agents.base import MultiStepAgent

Listener = Callable[[dict[str, Any]], object]
#: Makes the job, given the run and how its turn is to be taken.
Start = Callable[["Run", dict[str, Any]], _native.Job]

_runs: weakref.WeakValueDictionary[int, Run] = weakref.WeakValueDictionary()


def runs_of(agent: MultiStepAgent) -> list[Run]:
    """The agent's runs that have not ended."""
    return [run for reference in _runs.valuerefs() if (run := reference()) is not None and run.agent is agent]


class Run:
    """Iterate over `items` or `async_items`, and then read `outcome` and `answer`."""

    conversation: Conversation
    native: _native.Agent
    values: Values
    hooks: Hooks
    scribe: Scribe

    def __init__(
        self,
        agent: MultiStepAgent,
        start: Start,
        *,
        reset: bool,
        is_streamed: bool = False,
        run_id: str | None = None,
        output_type: Any = None,
        on_event: Listener | None = None,
        is_one_step: bool = False,
    ) -> None:
        self.agent, self.is_streamed, self.output_type, self.on_event = agent, is_streamed, output_type, on_event
        self._start, self._reset, self._run_id = start, reset, run_id
        #: Whether starting converts enough data to hold up a loop.
        self.is_heavy = False
        self._is_one_step = is_one_step
        self.delegation = delegation.get()
        self._seat, self._trace_parent = seat.seat_for(agent), seat.trace_parent()
        if self._seat:
            self._reset = self._seat.turn.task is None
        self.is_open = False
        self.started = time.time()
        self.outcome: Any = None
        self.answer: Any = None
        self.steps: list[Any] = []
        self._pump: jobs.JobDriver | None = None
        self._stopped_by: BaseException | None = None
        self._last_loader: tuple[Any, Callable[[], Any]] | None = None
        _runs[id(self)] = self

    @property
    def is_stopped(self) -> bool:
        return self._stopped_by is not None

    def cancel(self, reason: BaseException | None = None) -> None:
        """Ends the run with this exception. Any thread may call this."""
        self._stopped_by = self._stopped_by or reason or interrupted()
        if (driver := self._pump) is not None:
            driver.cancel()

    def items(self) -> Generator[Any, None, None]:
        with self._at_conversation():
            driver = self._open()
            try:
                with contextlib.closing(driver.news()) as news:
                    for kind, payload in news:
                        yield from self.scribe.hear(kind, payload)
            except BaseException:
                with calling.shielded():
                    self.scribe.update(jobs.wait(self.conversation.native.settle(self.conversation.mirror.length)))
                raise
            last = self._conclude(driver.result)
        yield from last

    async def async_items(self) -> AsyncGenerator[Any, None]:
        with self._at_conversation():
            driver = await self._off_loop(self._open) if self.is_heavy else self._open()
            try:
                async with contextlib.aclosing(driver.async_news()) as news:
                    async for kind, payload in news:
                        for item in self.scribe.hear(kind, payload):
                            yield item
            except BaseException:
                if calling.running_loop() is not None:
                    with calling.shielded():
                        self.scribe.update(
                            await jobs.wait_async(self.conversation.native.settle(self.conversation.mirror.length))
                        )
                raise
            is_heavy = not self._is_one_step and type(driver.result.answer()) is _native.Encoded
            last = (
                await self._off_loop(lambda: self._conclude(driver.result))
                if is_heavy
                else self._conclude(driver.result)
            )
        for item in last:
            yield item

    async def _off_loop(self, work: Callable[[], Any]) -> Any:
        """Even if cancelled it waits for `work`, which must not touch the conversation once another run may have it."""
        import asyncio

        task = asyncio.ensure_future(calling.off_loop(work))
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            self.cancel()
            await asyncio.gather(task, return_exceptions=True)
            raise

    @contextlib.contextmanager
    def _at_conversation(self) -> Iterator[None]:
        agent = self.agent
        conversation_of(agent)
        self.conversation = agent._conversation = (self._seat.conversation if self._seat else agent._conversation).take(
            agent, self._reset
        )
        self.is_open = True
        try:
            yield
        except AgentError as error:
            if self._stopped_by is not None and error.kind == "cancelled":
                raise self._stopped_by from None
            raise
        finally:
            self.is_open = False
            _runs.pop(id(self), None)
            agent._conversation = self.conversation
            self.conversation.release()
            # These point back here. Without them, dropping the agent stops its sandbox at once.
            for name in ("hooks", "scribe"):
                vars(self).pop(name, None)
            self._pump = self._last_loader = None

    def _open(self) -> jobs.JobDriver:
        # Another run may take the agent's latest conversation meanwhile, so its attributes must be read as this run's.
        token = calling.active_runs.set({**calling.active_runs.get(), id(self.agent): self})
        try:
            self._connect()
            return self._begin()
        finally:
            calling.active_runs.reset(token)

    def _connect(self) -> None:
        agent, conversation = self.agent, self.conversation
        executor = conversation.python_executor if agent._writes_code else None
        sandbox = executor._sandbox if executor is not None and native_agent.has_sandbox(agent) else None  # type: ignore[union-attr]
        if conversation.connected_to is not (sandbox or executor) or conversation.native is None:
            conversation.disconnect()
            conversation.connected_to = sandbox or executor
            if executor is not None and sandbox is None:
                conversation.values = LiveValues()
        self.values = executor._values if sandbox else conversation.values  # type: ignore[union-attr]
        conversation.was_used, conversation.earlier_steps = True, len(conversation.memory.steps)

        approver = agent._approver() or (self.delegation and self.delegation.approver)
        if self._seat and not callable(agent.approver):
            approver = None
        self.native = native_agent.build(agent, executor, sandbox, approver=approver)
        conversation.native = conversation.native or _native.Conversation(self.native)
        self.conversation.native.report_to(self._seat.turn if self._seat else None)
        toolbox = agent._toolbox(native_agent.callables_of(agent, executor), self.values)
        toolbox.keeps_results = self.is_streamed and not agent._writes_code
        self.scribe, self.hooks = Scribe(self), Hooks(self, toolbox, approver)
        if isinstance(self.values, LiveValues):
            from .python_executor import PythonExecutorAdapter

            self.hooks.runner = PythonExecutorAdapter(executor, {**toolbox.tools, **agent.managed_agents}, self.hooks)
        elif sandbox is not None:
            executor._tools = {**agent.tools, **agent.managed_agents}  # type: ignore[union-attr]

    def _begin(self) -> jobs.JobDriver:
        agent, conversation, wanted = self.agent, self.conversation, self.hooks.wanted()
        hears = "everything" if self.on_event else "steps" if agent._writes_code else "calls"
        try:
            turn = {
                "run_id": self._run_id,
                "edits": self.scribe.edits(self._is_one_step),
                "hooks": wanted,
                "hears": hears,
                "is_watched": self.is_streamed or self.on_event is not None or self.scribe.is_logging,
                "trace_parent": self._trace_parent,
            }
            job = self._start(self, turn)
        except BaseException:
            conversation.disconnect()
            raise
        # In these cases the loop must go on while the caller's thread is busy.
        if self.hooks.runner or wanted["take_step"] or (agent.budget and agent.budget.seconds is not None):
            job.spawn()
        self._pump = jobs.JobDriver(job, self.hooks)
        if self._stopped_by is not None:
            self._pump.cancel()
        return self._pump

    def variables(self, arguments: dict[str, Any]) -> list[tuple[str, Any]]:
        """The task's own arguments, and whatever else in `state` the code does not have yet."""
        conversation = self.conversation
        conversation.arguments |= arguments.keys()
        conversation.state.update(arguments)
        new = {
            name: each
            for name, each in conversation.state.items()
            if name in arguments or conversation.sent.get(name, self) is not each
        }
        conversation.sent.update(new)
        if self.hooks.runner:
            self.hooks.runner.given = new
        return [(name, self.values.dump(value)) for name, value in new.items()]

    def loader_of(self, encoded: Any) -> Callable[[], Any]:
        """A function that decodes a value. An answer crosses several times, but is decoded once."""
        if type(encoded) is not _native.Encoded:
            return lambda: encoded
        if self._last_loader is None or self._last_loader[0].identity() != encoded.identity():
            self._last_loader = (encoded, functools.cache(functools.partial(self.values.load_or_describe, encoded)))
        return self._last_loader[1]

    def answer_reader(self, encoded: Any, is_best_effort: bool = False) -> Callable[[], Any]:
        """A function that gives the answer as the caller gets it."""
        load, output_type = self.loader_of(encoded), self.output_type
        state = {} if self.agent._writes_code else self.conversation.state

        def read() -> Any:
            answer = load()
            answer = state.get(answer, answer) if type(answer) is str else answer
            if output_type is None:
                return answer
            from .output_types import instance_of

            try:
                return instance_of(output_type, answer)
            except (TypeError, ValueError):
                if is_best_effort:
                    return answer
                raise

        return read

    def read_answer(self, encoded: Any) -> Any:
        return self.answer_reader(encoded)()

    def _conclude(self, outcome: Any) -> list[Any]:
        """Notes how the run ended, and returns the last items of its stream."""
        if self._is_one_step:
            step = self.scribe.step_of(outcome[0], outcome[1], is_new=True)
            self.answer = step, list(self.scribe.outputs_of(step))
            return []
        self.outcome, self.summary = outcome, outcome.summary()
        self.steps, self.lacks_usage = list(self.conversation.memory.steps), self.scribe.lacks_usage
        self.files = self.conversation.files = dict(outcome.files())
        if self.summary["ending"] not in ("answered", "out_of_steps"):
            return []
        read = self.answer_reader(outcome.answer(), self.summary["ending"] == "out_of_steps")
        final = self.scribe.final or FinalAnswerStep(handle_agent_output_types(read()))
        self.answer = final.output
        if isinstance(self.answer, str) and self.answer in self.files and self.delegation is None:
            warn(f"The answer names a file in the sandbox's workspace. Its bytes are in agent.files[{self.answer!r}].")
        self.agent.logger.log(Styled(("Final answer: ", outcome.answer()), "green"))
        return [final]
