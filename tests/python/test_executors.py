"""Values that cross the sandbox, and the executors as objects."""

import dataclasses
import datetime
import gc
import os
import sqlite3
import time
from decimal import Decimal

import numpy
import pandas
import pytest
from PIL import Image
from scripted import call, caller, coder, wait_until

from smolith import AgentAudio, AgentImage, Budget, LocalPythonExecutor, PythonExecutor, evaluate_python_code, tool
from smolith.local_python_executor import CodeOutput, InterpreterError


@dataclasses.dataclass
class Account:
    owner: str
    _pin: int = 1234

    __smolith_methods__ = ("greet",)

    def greet(self, word):
        return f"{word}, {self.owner}"


@tool
def same(value: object) -> object:
    """Returns its argument."""
    return value


@pytest.mark.parametrize(
    "value",
    [(1, {2}), {1: b"x", "$": None}, 10**30, float("inf"), datetime.date(2020, 1, 2), Decimal("1.10"), "\ud800"],
    ids=ascii,
)
def test_a_value_keeps_its_type_there_and_back(value):
    assert coder("final_answer(same(value))", tools=[same]).run("Go.", additional_args={"value": value}) == value


def test_a_large_frame_crosses_whole_and_is_only_summarised():
    frame = pandas.DataFrame({"n": numpy.arange(200_000), "region": "north"})
    agent = coder(
        "final_answer(same(frame.assign(n=frame.n * 2)))", tools=[same], additional_authorized_imports=["pandas"]
    )

    pandas.testing.assert_frame_equal(agent.run("Go.", additional_args={"frame": frame}), frame.assign(n=frame.n * 2))
    assert "region" in agent.model.seen() and len(agent.model.seen()) < 5000


def test_an_object_is_a_record_inside_and_itself_outside():
    account = Account("Ada")
    agent = coder("final_answer([same(a), a.owner, hasattr(a, '_pin'), a.greet('Hello')])", tools=[same])

    original, *seen = agent.run("Go.", additional_args={"a": account})

    assert original is account and seen == ["Ada", False, "Hello, Ada"]
    assert "1234" not in agent.model.seen()


@pytest.mark.parametrize("executor_type", ["local", "unsafe"])
def test_a_chart_comes_back_as_an_image(executor_type, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "Agg")
    steps = (
        "import matplotlib.pyplot as plt\nfigure = plt.figure(figsize=(2, 1))\nplt.plot([1, 2])",
        "final_answer(figure)",
    )
    agent = coder(*steps, additional_authorized_imports=["matplotlib"], executor_type=executor_type)

    chart = agent.run("Plot.")

    assert isinstance(agent.memory.steps[1].observations_images[0], Image.Image)
    assert isinstance(chart, AgentImage) if executor_type == "local" else chart is agent.python_executor.state["figure"]


def test_a_tool_calling_agent_passes_images_and_objects_by_name():
    @tool
    def draw(account: Account) -> Image.Image:
        """Draws."""
        return Image.new("RGB", (len(account.owner), 1))

    @tool
    def width(frame: pandas.DataFrame) -> int:
        """Counts columns."""
        return frame.shape[1]

    replies = (
        call("draw", account={"owner": "Ada"}) + call("width", frame="table"),
        call("final_answer", answer="image.png"),
    )
    agent = caller(*replies, tools=[draw, width])
    answer = agent.run("Go.", additional_args={"table": pandas.DataFrame({"a": [1], "b": [2]})})

    assert isinstance(answer, AgentImage) and answer.size == (3, 1)
    assert agent.memory.steps[1].observations.endswith("\n2") and "image.png" in agent.model.seen()


def test_a_sound_crosses_as_a_file():
    sound = AgentAudio(numpy.zeros(160), samplerate=8000)
    answer = coder("final_answer(sound)").run("Go.", additional_args={"sound": sound})
    with open(answer, "rb") as returned, open(sound, "rb") as given:
        assert isinstance(answer, AgentAudio) and returned.read() == given.read()


def test_files_go_in_and_come_out(tmp_path):
    (tmp_path / "in.txt").write_text("abc")
    agent = coder("open('out.txt', 'w').write(open('in.txt').read().upper())\nfinal_answer('out.txt')")
    with pytest.warns(UserWarning, match="agent.files"):
        agent.run("Go.", files=[tmp_path / "in.txt"])
    assert agent.files == {"out.txt": b"ABC"}


@pytest.mark.parametrize(
    ("source", "remedy"), [("open('data.csv')", "files="), ("import pandas", "additional_authorized_imports")]
)
def test_the_first_warning_names_the_argument_to_add(source, remedy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.csv").write_text("a\n1\n")
    with pytest.warns(UserWarning) as warned:
        coder(source, "final_answer(1)").run("Go.")
    assert remedy in str(warned[0].message) and warned[0].filename == __file__


def test_unsafe_code_gets_live_objects_and_a_time_limit():
    database, notes = sqlite3.connect(":memory:"), []
    steps = "while True: pass", "notes.append(db.execute('select 5').fetchone()[0])\nfinal_answer(same(db))"
    agent = coder(*steps, tools=[same], executor_type="unsafe", executor_kwargs={"timeout_seconds": 1})

    assert agent.run("Go.", additional_args={"db": database, "notes": notes}) is database
    assert notes == [5] and "TimeoutError" in agent.model.seen()
    agent.model.replies = ["<code>final_answer('db' in globals())</code>"]
    assert agent.run("Go.") is False


def test_a_users_executor_runs_the_code_and_its_calls_are_counted():
    class Eval(PythonExecutor):
        names = {}

        def send_tools(self, tools):
            self.names.update(tools)

        send_variables = send_tools

        def __call__(self, code_action):
            return CodeOutput(eval(code_action, self.names), "ran", code_action.startswith("final_answer"))

    agent = coder("same(1)", "final_answer(same(n))", tools=[same], executor=Eval())
    assert agent.run("Go.", additional_args={"n": 3}) == 3
    assert agent.memory.steps[1].observations.startswith("ran")

    limited = coder("same(1), same(2)", tools=[same], executor=Eval(), budget=Budget(tool_calls=1))
    assert limited.run("Go.", return_full_result=True).limit == "tool_calls"


def test_a_subclass_of_the_local_executor_is_called():
    class Doubling(LocalPythonExecutor):
        def __call__(self, code_action):
            return super().__call__(code_action.replace("21", "42"))

    agent = coder("final_answer(same([21, n]))", "final_answer('n' in globals())", tools=[same], executor=Doubling([]))
    assert agent.run("Go.", additional_args={"n": (1,)}) == [42, (1,)]
    assert agent.run("Go.") is False


def test_the_local_executor_works_alone():
    executor = LocalPythonExecutor(additional_functions={"twice": lambda n: 2 * n})
    executor.send_tools({"same": same})
    executor.send_variables({"x": 2})

    assert executor("y = twice(same(x))\nprint(y)\ny + 1") == CodeOutput(5, "4\n", False)
    assert dict(executor.state) == {"x": 2, "y": 4}
    assert executor("final_answer(y)").is_final_answer
    with pytest.raises(InterpreterError, match="ZeroDivisionError"):
        executor("1 / 0")
    state = {"a": 1}
    assert evaluate_python_code("b = a + 1\nb", state=state) == (2, False) and state["b"] == 2


def test_a_loop_of_quick_calls_with_some_slow_ones_gets_every_result():
    def double(number):
        if number % 100 == 99:
            time.sleep(0.005)
        return 2 * number

    executor = LocalPythonExecutor(additional_functions={"double": double})
    assert executor("[double(n) for n in range(1000)]").output == list(range(0, 2000, 2))
    pooled = "from concurrent.futures import ThreadPoolExecutor\nlist(ThreadPoolExecutor(4).map(double, range(1000)))"
    assert executor(pooled).output == list(range(0, 2000, 2))


def test_an_agents_executor_shows_and_takes_variables():
    agent = coder("total = preset + 1\nfinal_answer(total)")
    agent.python_executor.send_variables({"preset": 1})
    assert agent.run("Go.") == agent.run("Again.") == agent.python_executor.state["total"] == 2


def test_dropping_an_agent_stops_its_sandbox():
    gc.disable()
    try:
        folder = coder("import os\nfinal_answer(os.getcwd())").run("Go.")
        wait_until(lambda: not os.path.exists(folder))
    finally:
        gc.enable()
