"""The same agent in each framework. Run as `peers.py NAME URL`, it takes one run and exits."""

from __future__ import annotations

import sys

# Nothing else is imported, so that the time to start is the framework's own.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

TASK = "Tick until you are done."
MAX_STEPS = 10_000


def tick() -> str:
    """Advances the clock."""
    return "tock-done"


async def async_tick() -> str:
    """Advances the clock."""
    return "tock-done"


async_tick.__name__ = "tick"


def factory(name: str, url: str, concurrent: bool = False, is_safe: bool = False, **options: Any) -> Callable[[], Any]:
    """A function that makes an agent and runs it. If `concurrent`, it returns an awaitable where the framework can."""
    package, _, kind = name.partition(":")
    function = async_tick if concurrent and package != "smolagents" else tick
    if package == "pydantic-ai":
        from pydantic_ai import Agent, UsageLimits
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        chat = OpenAIChatModel("m", provider=OpenAIProvider(base_url=url, api_key="none"))
        method, limits = "run" if concurrent else "run_sync", UsageLimits(request_limit=MAX_STEPS)
        return lambda: getattr(Agent(chat, tools=[function]), method)(TASK, usage_limits=limits)
    if package == "openai-agents":
        import agents
        from openai import AsyncOpenAI

        agents.set_tracing_disabled(True)
        completions = agents.OpenAIChatCompletionsModel("m", AsyncOpenAI(base_url=url, api_key="none"))
        run, tools = agents.Runner.run if concurrent else agents.Runner.run_sync, [agents.function_tool(function)]
        return lambda: run(agents.Agent("a", model=completions, tools=tools), TASK, max_turns=MAX_STEPS)

    library = __import__(package)
    model, tool = library.OpenAIModel("m", api_base=url, api_key="none"), library.tool(function)
    tool.safe_to_repeat = is_safe
    build = library.CodeAgent if kind == "code" else library.ToolCallingAgent
    method = "arun" if concurrent and package == "smolith" else "run"
    return lambda: getattr(build([tool], model, max_steps=MAX_STEPS, verbosity_level=-1, **options), method)(TASK)


def check(result: Any) -> None:
    answer = getattr(result, "output", getattr(result, "final_output", result))
    assert answer == "ok", answer


if __name__ == "__main__":
    check(factory(*sys.argv[1:3])())
