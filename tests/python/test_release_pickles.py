"""What release 0.1 pickled or saved names private modules that have moved since."""

import importlib
import pickle
from pathlib import Path

import pytest
from scripted import coder, run_program

import smolith
from smolith import ActionStep, AgentExecutionError, AgentImage, ChatMessage, RunResult

PICKLE = Path(__file__).with_name("fixtures") / "release_0_1.pickle"


def test_a_pickled_memory_and_result_load_whole_and_the_conversation_goes_on():
    stored = pickle.loads(PICKLE.read_bytes())
    task, failed, answered = stored["memory"].steps
    assert type(task.task_images[0]) is AgentImage and type(failed.error) is AgentExecutionError
    assert type(answered) is ActionStep and type(answered.model_output_message) is ChatMessage
    assert type(stored["result"]) is RunResult and stored["result"].output == answered.action_output == (1, 2)

    agent = coder("final_answer(3)")
    agent.memory = stored["memory"]
    assert agent.run("Go on.", reset=False) == 3
    assert "ZeroDivisionError" in agent.model.seen() and "<image>" in agent.model.seen()


def test_it_loads_in_a_program_that_has_not_imported_the_package():
    done = run_program("import pickle; print(pickle.load(open(sys.argv[1], 'rb'))['result'].output)", PICKLE)
    assert done.stdout == "(1, 2)\n", done.stderr


@pytest.mark.parametrize(
    ("old", "public", "name"),
    [
        ("_executor", "local_python_executor", "InterpreterError"),
        ("_sandbox", "local_python_executor", "SandboxExecutor"),
        ("_unsafe", "local_python_executor", "UnsafeExecutor"),
        ("_retrying", "utils", "RateLimiter"),
    ],
)
def test_a_saved_tools_imports_still_work(old, public, name):
    assert getattr(importlib.import_module(f"smolith.{old}"), name) is getattr(getattr(smolith, public), name)


def test_whole_agents_load_and_their_conversations_go_on():
    """The release pickled a manager and a tool-calling agent, each after a run, and a monitor with its logger."""
    manager, calls_tools, monitor = pickle.loads(PICKLE.with_name("release_0_1_agents.pickle").read_bytes())
    assert calls_tools.run("Again.", reset=False) == "done" and "Earlier task." in calls_tools.model.seen()
    assert monitor.get_total_token_counts().input_tokens == 10

    assert manager.state == {"number": 20} and manager.task == "Earlier task."
    assert manager.run("Again.", reset=False) == [20, "7"] and "Earlier task." in manager.model.seen()
    assert manager.run("Anew.", additional_args={"number": 1}) == [1, "7"] and len(manager.memory.steps) == 2
