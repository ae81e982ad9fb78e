"""Async tools, threads, overlapping runs and cancellation."""

import asyncio
import contextvars
import sqlite3
import threading
import time

import pytest
from scripted import Scripted, call, caller, code, coder

from smolith import AgentError, ChatMessage, CodeAgent, FinalAnswerStep, Model, Tool, ToolCallingAgent, tool

#: Far longer than stopping takes, and far shorter than the work that is stopped.
PATIENCE = 20
user = contextvars.ContextVar("user", default="nobody")


@tool
async def whoami() -> str:
    """Names the user."""
    await asyncio.sleep(0)
    return user.get()


class Later:
    def __await__(self):
        yield from asyncio.sleep(0).__await__()
        return "later"


class Promising(Tool):
    name, description, inputs, output_type = "promise", "Promises.", {}, "string"

    def forward(self):
        return Later()


def test_async_tools_work_from_anywhere():
    def run():
        user.set("ada")
        return coder("final_answer([whoami(), promise()])", tools=[whoami, Promising()]).run("Go."), whoami()

    async def inside_a_loop():
        return run()

    assert contextvars.copy_context().run(run) == asyncio.run(inside_a_loop()) == (["ada", "later"], "ada")


def test_an_async_tool_can_run_an_agent_with_async_tools():
    @tool
    async def ask() -> str:
        """Asks another agent."""
        return coder("final_answer(whoami())", tools=[whoami]).run("Go.")

    assert coder("final_answer(ask())", tools=[ask]).run("Go.") == "nobody"
    assert asyncio.run(coder("final_answer(ask())", tools=[ask]).arun("Go.")) == "nobody"


@pytest.mark.parametrize("executor_type", ["local", "unsafe"])
def test_a_lone_sync_call_is_on_the_callers_thread(executor_type):
    database = sqlite3.connect(":memory:")

    @tool
    def query(sql: str) -> int:
        """Runs a query."""
        return database.execute(sql).fetchone()[0]

    helper = caller(
        call("query", sql="select 2"), call("final_answer", answer="ok"), tools=[query], name="h", description="H."
    )
    agent = coder(
        "h('Go.')\nfinal_answer(query('select 1'))", tools=[query], managed_agents=[helper], executor_type=executor_type
    )
    assert agent.run("Go.") == 1
    assert helper.memory.steps[1].observations == "2"


@pytest.mark.parametrize(
    "before",
    [
        "# No threads are needed for this.",
        "forum_thread = 'Threading'",
        "import threading\nworker = threading.Thread(target=print)\nworker.start()\nworker.join()",
    ],
)
def test_code_that_only_speaks_of_threads_or_is_done_with_them_keeps_its_calls_on_the_callers_thread(before):
    database = sqlite3.connect(":memory:")

    @tool
    def query(sql: str) -> int:
        """Runs a query."""
        return database.execute(sql).fetchone()[0]

    helper = coder("final_answer(query('select 2'))", tools=[query], name="h", description="H.")
    source = f"{before}\nfinal_answer([query('select 1'), h('Go.')])"
    assert coder(source, tools=[query], managed_agents=[helper], max_steps=1).run("Go.") == [1, "2"]


@pytest.mark.parametrize("executor_type", ["local", "unsafe"])
@pytest.mark.parametrize("callee", ["meet", "helper"])
def test_calls_overlap_though_the_step_that_makes_them_never_names_a_thread(callee, executor_type):
    barrier = threading.Barrier(2, timeout=PATIENCE)

    @tool
    def meet(task: str) -> str:
        """Waits for another call."""
        barrier.wait()
        return "met"

    helper = coder("final_answer(meet('Go.'))", tools=[meet], name="helper", description="Meets.")
    agent = coder(
        "from concurrent.futures import ThreadPoolExecutor as Pool",
        f"final_answer(list(Pool().map({callee}, ['a', 'b'])))",
        tools=[meet],
        managed_agents=[helper],
        executor_type=executor_type,
        max_steps=2,
    )
    assert agent.run("Go.") == ["met", "met"]


def test_parallel_calls_overlap(tmp_path):
    barrier = threading.Barrier(2, timeout=PATIENCE)

    @tool
    def meet(n: int) -> str:
        """Waits for another call."""
        barrier.wait()
        return "met"

    agent = caller(
        call("meet", n=1) + call("meet", n=2), call("final_answer", answer=1), tools=[meet], journal=tmp_path / "j"
    )
    agent.run("Go.")
    assert agent.memory.steps[1].observations == "met\nmet"

    source = (
        "from concurrent.futures import ThreadPoolExecutor\nfinal_answer(list(ThreadPoolExecutor().map(meet, [1, 2])))"
    )
    assert coder(source, tools=[meet]).run("Go.") == ["met", "met"]


@pytest.mark.parametrize("executor_type", ["local", "unsafe"])
def test_arun_keeps_async_tools_on_its_loop_and_sync_ones_off_it(executor_type):
    async def main():
        loop, turned = asyncio.get_running_loop(), threading.Event()

        @tool
        async def on_loop() -> bool:
            """Says where it runs."""
            return asyncio.get_running_loop() is loop

        @tool
        def blocking() -> bool:
            """Returns once the loop has turned."""
            loop.call_soon_threadsafe(turned.set)
            return turned.wait(PATIENCE)

        helper = coder("final_answer(on_loop())", tools=[on_loop], name="helper", description="Helps.")
        source = "final_answer([on_loop(), blocking(), helper('Go.').lower()])"
        return await coder(
            source, tools=[on_loop, blocking], managed_agents=[helper], executor_type=executor_type
        ).arun("Go.")

    assert asyncio.run(main()) == [True, True, "true"]


def test_an_async_stream_ends_with_the_answer():
    async def main():
        direct = [item async for item in coder("1", "final_answer(2)").arun("Go.", stream=True)]
        awaited = [item async for item in await coder("final_answer(2)").arun("Go.", stream=True)]
        return direct[-1], awaited[-1]

    assert asyncio.run(main()) == (FinalAnswerStep(2), FinalAnswerStep(2))


def test_overlapping_runs_share_nothing():
    class ByStep(Model):
        async def generate(self, messages, **options):
            return ChatMessage(
                "assistant", code("mine = name\nawait_other()" if len(messages) == 2 else "final_answer(mine)")
            )

    async def main():
        arrived, both = [], asyncio.Event()

        @tool
        async def await_other() -> None:
            """Waits until both runs are under way."""
            arrived.append(agent.state["name"])
            if len(arrived) == 2:
                both.set()
            await both.wait()

        async def serve(name):
            answer = await agent.arun(f"For {name}.", additional_args={"name": name})
            return answer, [step.task[:8] for step in agent.memory.steps if hasattr(step, "task")]

        agent = CodeAgent([await_other], ByStep(), verbosity_level=-1)
        return await asyncio.gather(serve("ada"), serve("bob")), sorted(arrived)

    assert asyncio.run(main()) == ([("ada", ["For ada."]), ("bob", ["For bob."])], ["ada", "bob"])


def test_many_agents_need_no_thread_each():
    class Waiting(Model):
        async def generate(self, messages, **options):
            threads.append(threading.active_count())
            if len(threads) == 300:
                everyone.set()
            await everyone.wait()
            return ChatMessage("assistant", None, call("final_answer", answer=1))

    async def main():
        return await asyncio.gather(
            *(ToolCallingAgent([], Waiting(), verbosity_level=-1).arun("Go.") for _ in range(300))
        )

    threads, everyone, before = [], asyncio.Event(), threading.active_count()
    assert asyncio.run(main()) == [1] * 300
    assert max(threads) < before + 5


@pytest.mark.parametrize("executor_type", ["local", "unsafe"])
@pytest.mark.parametrize("is_managed", [False, True])
def test_interrupt_stops_endless_code(executor_type, is_managed):
    @tool
    def begun() -> None:
        """Says that the code runs."""
        threading.Thread(target=agent.interrupt).start()

    options = {"executor_type": executor_type, "executor_kwargs": {"timeout_seconds": 600}}
    agent = worker = coder(
        "begun()\nwhile True: pass", "final_answer('fine')", tools=[begun], name="w", description="W.", **options
    )
    if is_managed:
        agent = coder("w('Go.')", managed_agents=[worker])

    started = time.monotonic()
    with pytest.raises(AgentError, match="interrupted"):
        agent.run("Go.")
    assert time.monotonic() - started < PATIENCE
    assert "stopped" in str(worker.memory.steps[-1].error)
    assert worker.run("Again.", reset=False) == "fine"


def test_no_tool_starts_after_an_interrupt():
    calls = []

    @tool
    def work(n: int) -> None:
        """Works."""
        calls.append(n)
        agent.interrupt()

    agent = coder("for n in range(5):\n    try: work(n)\n    except BaseException: pass", tools=[work])
    with pytest.raises(AgentError, match="interrupted"):
        agent.run("Go.")
    assert calls == [0]


def test_cancelling_the_task_cancels_a_managed_agents_tool():
    async def main():
        began, ended = asyncio.Event(), asyncio.Event()

        @tool
        async def hang() -> None:
            """Never returns."""
            began.set()
            try:
                await asyncio.Event().wait()
            finally:
                ended.set()

        helper = coder("hang()", tools=[hang], name="helper", description="Helps.")
        task = asyncio.create_task(coder("helper('Go.')", managed_agents=[helper]).arun("Go."))
        await began.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await asyncio.wait_for(ended.wait(), PATIENCE)
        return len(helper.model.prompts)

    assert asyncio.run(main()) == 1


def test_interrupt_cancels_an_async_tool_under_a_sync_run():
    ended = threading.Event()

    @tool
    async def hang() -> None:
        """Never returns."""
        agent.interrupt()
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    agent = CodeAgent([hang], Scripted(code("hang()")), verbosity_level=-1)
    with pytest.raises(AgentError, match="interrupted"):
        agent.run("Go.")
    assert ended.wait(PATIENCE)


def test_a_run_cancelled_while_its_arguments_cross_leaves_nothing_to_the_next():
    crossing, cancelled = threading.Event(), threading.Event()

    class Slow:
        def __smolith_value__(self):
            crossing.set()
            cancelled.wait(PATIENCE)
            return 1

    async def main():
        agent = coder("final_answer('secret' in globals())")
        task = asyncio.create_task(agent.arun("Go.", additional_args={"secret": Slow()}))
        await asyncio.to_thread(crossing.wait)
        task.cancel()
        await asyncio.sleep(0)
        cancelled.set()
        with pytest.raises(asyncio.CancelledError):
            await task
        return await agent.arun("Next.")

    assert asyncio.run(main()) is False
