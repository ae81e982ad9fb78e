"""Reads a Python agent's attributes, as they are now, into a Rust agent."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _native
from ..tools._final_answer import FinalAnswerTool
from ..tools._spec import spec_under
from ..tools._toolbox import METHOD_TOOL
from .templates import flatten

if TYPE_CHECKING:
    from .._agents.base import MultiStepAgent

_METHOD_SPEC = {"name": METHOD_TOOL, "description": "", "parameters": {"type": "object"}}


def overrides(agent: object, name: str) -> bool:
    """Whether a subclass from outside this package, or the instance itself, replaces this attribute."""
    if name in vars(agent):
        return True
    author = next((cls for cls in type(agent).__mro__ if name in vars(cls)), None)
    return author is not None and not author.__module__.startswith("smolith.")


def has_sandbox(agent: MultiStepAgent) -> bool:
    """Whether Rust can run the agent's code without entering Python."""
    executor: Any = getattr(agent, "python_executor", None)
    return hasattr(executor, "_sandbox") and executor._is_native()


def callables_of(agent: MultiStepAgent, executor: Any) -> dict[str, Any]:
    """What Python may be asked to call, managed agents aside."""
    return {**getattr(executor, "additional_functions", {}), **agent.tools}


def outline(agent: MultiStepAgent) -> _native.Agent:
    """An agent that serves only to render prompts."""
    return _native.Agent(_settings(agent, agent.tools, {}), None, {}, None, None)


def build(
    agent: MultiStepAgent, executor: Any, sandbox: _native.Sandbox | None, *, approver: Any, is_shared: bool = False
) -> _native.Agent:
    tools = callables_of(agent, executor)
    wrapped = {name: tool._native_tool() for name, tool in tools.items() if hasattr(type(tool), "_native_tool")}
    native_tools = {name: tool for name, tool in wrapped.items() if tool is not None}
    settings = _settings(agent, tools, native_tools)
    settings.update(has_approver=approver is not None, is_shared=is_shared)
    if sandbox is not None:
        settings["tools"].append((_METHOD_SPEC, "never"))
    if overrides(agent, "initialize_system_prompt") or overrides(agent, "system_prompt"):
        settings["system_prompt"] = agent.system_prompt
    model = agent.model._native_model() if hasattr(type(agent.model), "_native_model") else None
    journal = agent.journal._native if agent.journal else None
    return _native.Agent(settings, model, {} if agent._calls_tools_itself() else native_tools, sandbox, journal)


def _settings(agent: MultiStepAgent, tools: dict[str, Any], native_tools: dict[str, Any]) -> dict[str, Any]:
    is_built_in = not agent._calls_tools_itself()
    return {
        "name": agent.name,
        "description": agent.description,
        "instructions": agent.instructions,
        "templates": flatten(vars(agent).get("prompt_templates", {})),
        "model_id": str(getattr(agent.model, "model_id", None) or type(agent.model).__name__),
        "tools": [
            (_spec(name, tool, native_tools.get(name)), _approval(tool))
            for name, tool in tools.items()
            if not (is_built_in and _is_plain_final_answer(tool))
        ],
        "managed_agents": [
            (name, managed.description, bool(getattr(managed, "needs_approval", False)))
            for name, managed in agent.managed_agents.items()
        ],
        "max_steps": agent.max_steps,
        "planning_interval": agent.planning_interval,
        "max_context_tokens": agent.max_context_tokens,
        "stream_outputs": bool(agent.stream_outputs),
        "budget": agent.budget and agent.budget._wire(),
        "has_approver": False,
        "is_shared": False,
        **agent._own_settings(),
    }


def _is_plain_final_answer(tool: Any) -> bool:
    return type(tool) is FinalAnswerTool and not vars(tool).keys() & {"forward", "inputs", "needs_approval"}


def _spec(name: str, tool: Any, native: _native.NativeTool | None) -> dict[str, Any]:
    if native is not None:
        return native.spec() | {"name": name, "description": tool.description, "safe_to_repeat": tool.safe_to_repeat}
    return spec_under(name, tool)


def _approval(tool: Any) -> str:
    rule = getattr(tool, "needs_approval", False)
    return "depends" if callable(rule) else "always" if rule else "never"
