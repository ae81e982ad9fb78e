"""One step, for a caller that runs the loop itself or for a subclass that wraps each step or its calls."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

from .._bridge import calling
from .._bridge.jobs import HeldRequest, JobDriver
from .._memory.message_wire import reply_from_wire, reply_to_wire
from .._memory.results import ActionOutput, ToolOutput
from .._runtime import turns
from .._runtime.run import Run
from .._types.errors import AgentParsingError
from ..memory import ActionStep
from ..models import ChatMessage, parse_json_if_needed

if TYPE_CHECKING:
    from .base import MultiStepAgent


def take(agent: MultiStepAgent, step: ActionStep) -> Generator[Any, None, None]:
    """Fills in `step`, streaming what happens. Raises the step's error, if it has one."""
    with contextlib.closing(_native_step(agent, step)) as items:
        for item in items:
            yield from _HeldCalls(item, items).process(agent, step) if isinstance(item, HeldRequest) else [item]


def _native_step(agent: MultiStepAgent, step: ActionStep) -> Generator[Any, None, None]:
    run = calling.active_runs.get().get(id(agent))
    if run is not None and run.is_open and run.hooks.step_line is not None:
        driver = JobDriver(run.hooks.step_line.step(run.scribe.edits()), run.hooks)
        with contextlib.closing(driver.news()) as news:
            for kind, payload in news:
                yield from run.scribe.hear(kind, payload)
        taken = run.scribe.step_of(driver.result[0], driver.result[1], is_new=True)
        last = list(run.scribe.outputs_of(taken))
    else:
        run = Run(agent, turns.stepping(step.step_number), reset=False, is_streamed=True, is_one_step=True)
        yield from run.items()
        taken, last = run.answer
    images = (step.observations_images or []) + (taken.observations_images or [])
    for name in ("action_output", "model_input_messages"):
        vars(step).pop(name, None)
    vars(step).update(vars(taken), timing=step.timing, observations_images=images or None, error=None)
    step._revision = object()
    if taken.error is not None:
        raise taken.error
    yield from last


class _HeldCalls:
    """A step that waits between the model's reply and its calls, for an overridden `process_tool_calls`."""

    def __init__(self, request: HeldRequest, rest: Iterator[Any]) -> None:
        self._request, self._rest = request, rest
        self._is_released = False

    def process(self, agent: Any, step: ActionStep) -> Iterator[Any]:
        reply = self._request.payload
        message = reply_from_wire(reply["message"], reply["usage"])
        for call in message.tool_calls or []:
            call.function.arguments = parse_json_if_needed(call.function.arguments)
        vars(step).update(model_output_message=message, model_output=message.content, token_usage=message.token_usage)
        vars(step)["_held_calls"] = self
        answer = None
        try:
            for item in agent.process_tool_calls(message, step):
                answer = item if isinstance(item, ToolOutput) and item.is_final_answer else answer
                yield item
        finally:
            del vars(step)["_held_calls"]
        if not self._is_released:
            # The subclass made the calls itself, so the loop must make none.
            own = dict(vars(step))
            with contextlib.suppress(AgentParsingError):
                list(self.release(ChatMessage(message.role)))
            vars(step).update(own)
        yield ActionOutput(answer and answer.output, answer is not None)

    def release(self, message: ChatMessage) -> Iterator[Any]:
        """Has the loop make the calls that `message` now holds."""
        self._is_released = True
        self._request.ticket.answer({**self._request.payload, "message": reply_to_wire(message)})
        yield from (item for item in self._rest if not isinstance(item, ActionOutput))
