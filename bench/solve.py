"""Scores a smolagents-compatible package on a file of tasks, with a real model.

python bench/solve.py bench/tasks/held_out.jsonl [--package smolagents] [--api-base URL] [--tool-calling]
"""

import argparse
import importlib
import json
import re
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

from tasks import tools

MAX_TOKENS = 256


def is_right(output: object, answer: str | float) -> bool:
    """A short output must end with the word, or have the number as its last."""
    text = str(output).strip().rstrip(".'\"").lower()
    if isinstance(answer, str):
        return len(text) < 100 and re.split(r"\W", text)[-1] == answer.lower()
    numbers = re.findall(r"-?\d+(?:\.\d+)?", text.replace(",", ""))
    return len(text) < 200 and bool(numbers) and abs(float(numbers[-1]) - answer) < 1e-6


def solve(package: Any, new_agent: Any, task: dict[str, Any], show: bool) -> Counter[str]:
    given = [package.tool(getattr(tools, name)) for name in task.get("tools", [])]
    agent = new_agent(tools=given)
    start = time.monotonic()
    try:
        output = agent.run(task["task"], additional_args=task.get("args"))
    except package.AgentError as error:
        output = type(error).__name__
    usage, solved = agent.monitor.get_total_token_counts(), is_right(output, task["answer"])
    calls = len(agent.memory.steps) - 1
    print("right" if solved else "WRONG", task["id"], f"in {calls} model calls:", repr(str(output)[:60]), flush=True)
    if show and not solved:
        for step in agent.memory.steps[1:]:
            print(step.model_output, step.observations, step.error, sep="\n  > ", flush=True)
    return Counter(
        tasks=1,
        solved=solved,
        model_calls=calls,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        seconds=round(time.monotonic() - start),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--package", default="smolith")
    parser.add_argument("--api-base", help="an OpenAI-style server; without one, the embedded model")
    parser.add_argument("--tool-calling", action="store_true", help="a ToolCallingAgent in place of a CodeAgent")
    parser.add_argument("--only-with-tools", action="store_true", help="skip the tasks that have no tools")
    parser.add_argument("--max-steps", type=int, default=4)
    parser.add_argument("--show", action="store_true", help="print the steps of each failure")
    arguments = parser.parse_args()
    sys.set_int_max_str_digits(0)

    package = importlib.import_module(arguments.package)
    if arguments.api_base:
        server = {"api_base": arguments.api_base, "api_key": "none", "flatten_messages_as_text": True}
        model = package.OpenAIModel("local", temperature=0, max_tokens=MAX_TOKENS, **server)
    else:
        model = package.LocalModel(max_tokens=MAX_TOKENS)
    agent_class = package.ToolCallingAgent if arguments.tool_calling else package.CodeAgent
    new_agent = partial(agent_class, model=model, max_steps=arguments.max_steps, verbosity_level=-1)
    totals: Counter[str] = Counter()
    for task in map(json.loads, arguments.tasks.read_text().splitlines()):
        if task.get("tools") or not arguments.only_with_tools:
            totals.update(solve(package, new_agent, task, arguments.show))
    print(json.dumps(totals))


if __name__ == "__main__":
    main()
