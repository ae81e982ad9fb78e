"""What an agent remembers. Callbacks may edit or drop steps, and the next prompt reflects it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from typing import Any

from . import _imports
from ._bridge import calling
from ._memory.messages import MessageRole, text_of
from ._memory.steps import ActionStep, FinalAnswerStep, MemoryStep, PlanningStep, SystemPromptStep, TaskStep, ToolCall
from .monitoring import AgentLogger, LogLevel, Timing, TokenUsage

__all__ = [
    "ActionStep",
    "AgentMemory",
    "CallbackRegistry",
    "FinalAnswerStep",
    "MemoryStep",
    "PlanningStep",
    "SystemPromptStep",
    "TaskStep",
    "Timing",
    "TokenUsage",
    "ToolCall",
]
__getattr__ = _imports.shared_names(__name__)


class AgentMemory:
    """The system prompt and the steps of a conversation."""

    def __init__(self, system_prompt: str = "") -> None:
        self.system_prompt = SystemPromptStep(system_prompt)
        self.steps: list[Any] = []

    def reset(self) -> None:
        """Forgets every step."""
        self.steps = []

    def get_full_steps(self) -> list[dict[str, Any]]:
        """Each step as plain data."""
        return [step.dict() for step in self.steps]

    def get_succinct_steps(self) -> list[dict[str, Any]]:
        """Each step as plain data, without the prompt that led to it."""
        briefs = [step._brief() if type(step) in (ActionStep, PlanningStep) else step.dict() for step in self.steps]
        return [{name: value for name, value in brief.items() if name != "model_input_messages"} for brief in briefs]

    def get_messages(self) -> list[dict[str, str]]:
        """The conversation as `{"role": ..., "content": text}`."""
        messages = [message for step in (self.system_prompt, *self.steps) for message in step.to_messages()]
        return [{"role": MessageRole(each.role).value, "content": text_of(each.content)} for each in messages]

    def return_full_code(self) -> str:
        """The code of every step, as one script."""
        return "\n\n".join(step.code_action for step in self.steps if getattr(step, "code_action", None))

    def replay(self, logger: AgentLogger, detailed: bool = False) -> None:
        """Prints the steps. With `detailed`, each one's whole prompt too."""
        level = LogLevel.ERROR
        logger.log_markdown(self.system_prompt.system_prompt, title="System prompt", level=level)
        for step in self.steps:
            if isinstance(step, TaskStep):
                logger.log_task(step.task, "", level=level)
            elif isinstance(step, ActionStep | PlanningStep):
                logger.log_rule(f"Step {step.step_number}" if isinstance(step, ActionStep) else "Plan", level=level)
                if detailed:
                    logger.log_messages(step.model_input_messages or [], level=level)
                for message in step.to_messages():
                    logger.log_markdown(text_of(message.content), level=level)


class CallbackRegistry:
    """The functions to call after each kind of step. They may be async."""

    def __init__(self) -> None:
        self._callbacks: dict[type, list[Callable[..., Any]]] = {}
        self._wants_agent: dict[int, bool] = {}

    def register(self, step_cls: type[MemoryStep], callback: Callable[..., Any]) -> None:
        """`callback` gets the step and, if it takes more than that, `agent=`."""
        self._callbacks.setdefault(step_cls, []).append(callback)
        self._wants_agent.pop(id(callback), None)

    def callback(self, memory_step: Any, **kwargs: Any) -> None:
        """Calls the functions registered for the step's class and for its bases."""
        for function, more in self._calls(memory_step, kwargs):
            calling.resolve(function(memory_step, **more))

    def _calls(self, step: Any, more: dict[str, Any]) -> Iterator[tuple[Callable[..., Any], dict[str, Any]]]:
        for kind in type(step).__mro__:
            for function in self._callbacks.get(kind, ()):
                if id(function) not in self._wants_agent:
                    self._wants_agent[id(function)] = _takes_more(function)
                yield function, more if self._wants_agent[id(function)] else {}


def _takes_more(function: Callable[..., Any]) -> bool:
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:
        return False
    return "agent" in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())
