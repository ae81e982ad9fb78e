"""Serves what Rust asks during a run: callbacks, checks, overridden methods and Python's executors."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

from .._bridge import calling
from .._memory.message_wire import history_to_wire, reply_to_wire, usage_to_wire
from .._memory.results import ActionOutput
from .._memory.to_record import to_record
from .._types.errors import AgentError, AgentGenerationError
from ..memory import ActionStep, Timing
from ..models import ChatMessage, MessageRole
from .native_agent import overrides
from .requests import Requests, delegation

if TYPE_CHECKING:
    from ..tools._toolbox import Toolbox
    from .run import Run


class _Active:
    """Within it these runs are under way, and an agent that is started is nobody's managed agent."""

    def __init__(self, runs: dict[int, Run]) -> None:
        self._runs = runs

    def __enter__(self) -> None:
        self._tokens = calling.active_runs.set(self._runs), delegation.set(None)

    def __exit__(self, *exception: object) -> None:
        calling.active_runs.reset(self._tokens[0])
        delegation.reset(self._tokens[1])


class Hooks(Requests):
    """The requests of one run."""

    def __init__(self, run: Run, toolbox: Toolbox, approver: Any) -> None:
        super().__init__(run.agent, toolbox, approver)
        self._run = run
        self._active = {**calling.active_runs.get(), id(run.agent): run}
        self.runner: Any = None
        #: Lets the loop take the step that an overridden `step` is taking.
        self.step_line: Any = None

    def wanted(self) -> dict[str, bool]:
        agent = self.agent
        return {
            "callbacks": bool(agent.step_callbacks._callbacks),
            "check": bool(agent.final_answer_checks) or self._run.output_type is not None,
            "conclude": overrides(agent, "provide_final_answer"),
            "history": overrides(agent, "write_memory_to_messages"),
            "take_step": any(overrides(agent, name) for name in ("step", "_step_stream", "process_tool_calls")),
        }

    def may_block(self, kind: str, payload: Any) -> bool:
        run = self._run
        if kind in ("tool", "delegate") and run.scribe.has_parallel_calls:
            return False
        if kind == "tool":
            return not self.toolbox.is_async(payload[0])
        if kind == "model":
            return not (self.asker.is_async or payload[1]["stream"])
        # Whoever watches the run would hear nothing until these ended.
        return not ((kind == "delegate" and run.on_event) or (kind == "take_step" and run.is_streamed))

    async def serve(self, kind: str, payload: Any) -> Any:
        with _Active(self._active):
            return await super().serve(kind, payload)

    def serve_blocking(self, kind: str, payload: Any) -> Any:
        with _Active(self._active):
            return super().serve_blocking(kind, payload)

    async def _approval(self, approval: dict[str, Any]) -> Any:
        try:
            return await super()._approval(approval)
        except Exception as error:
            self._run.cancel(error)
            raise

    async def _edits(self, _: object) -> Any:
        return self._run.scribe.edits()

    async def _callbacks(self, _: object) -> None:
        step = self._run.scribe.finishing
        for callback, more in self.agent.step_callbacks._calls(step, {"agent": self.agent}):
            await calling.call(callback, step, **more)

    async def _check(self, encoded: Any) -> str | None:
        try:
            answer = await calling.convert(self._run.read_answer, encoded)
        except (TypeError, ValueError) as error:
            return str(error)
        for check in self.agent.final_answer_checks:
            name = getattr(check, "__name__", type(check).__name__)
            try:
                args, kwargs = _arguments_for(check, answer, self.agent)
                if not await calling.call(check, *args, **kwargs):
                    return f"the check {name} failed"
            except Exception as error:
                return f"the check {name} failed: {error}"
        return None

    async def _history(self, _: object) -> Any:
        return history_to_wire(await calling.call(self.agent.write_memory_to_messages))

    async def _conclude(self, _: object) -> Any:
        reply = await calling.call(self.agent.provide_final_answer, self._run.conversation.task)
        if not hasattr(reply, "content"):
            reply = ChatMessage(MessageRole.ASSISTANT, str(reply))
        return {"message": reply_to_wire(reply), "usage": usage_to_wire(reply.token_usage), "truncated": False}

    async def _take_step(self, request: tuple[int, Any]) -> Any:
        number, self.step_line = request
        step = self._run.scribe.own_step = ActionStep(number, Timing(self._run.scribe.step_started))
        try:
            await calling.call(self._take, step)
        except AgentError as error:
            if isinstance(error, AgentGenerationError) or error.kind is not None:
                raise
            step.error = error
        finally:
            self.step_line = None
        output = step.action_output
        return to_record(step), None if output is None else await calling.convert(self.toolbox.values.dump, output)

    def _take(self, step: ActionStep) -> None:
        last: Any = None
        if overrides(self.agent, "step"):
            last = self.agent.step(step)
            if not isinstance(last, ActionOutput):
                last = ActionOutput(last, is_final_answer=last is not None)
            self.step_line.emit(last)
        else:
            for item in self.agent._step_stream(step):
                self.step_line.emit(item)
                last = item if isinstance(item, ActionOutput) else last
        step.is_final_answer = bool(last and last.is_final_answer)
        if step.is_final_answer:
            step.action_output = last.output

    async def _prepare(self, variables: list[tuple[str, Any]]) -> None:
        await self.runner.prepare(variables)

    async def _code(self, request: tuple[str, Any]) -> Any:
        return await self.runner.run(*request)


def _arguments_for(check: Any, answer: Any, agent: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A check may leave out the agent, or the memory as well."""
    forms = [
        ((answer, agent.memory), {"agent": agent}),
        ((answer, agent.memory, agent), {}),
        ((answer, agent.memory), {}),
    ]
    for args, kwargs in forms:
        try:
            inspect.signature(check).bind(*args, **kwargs)
        except (TypeError, ValueError):
            continue
        return args, kwargs
    return (answer,), {}
