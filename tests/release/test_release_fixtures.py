"""What the release b6a3864 stored opens whole. `fixtures/b6a3864/make.py` shows how each file came about."""

import datetime
import decimal
import json
import pickle
import random
import shutil
import sys
from pathlib import Path

import pytest
import release_agents as agents
from release_agents import Script, Speed, call, calls, code
from support.command import Command

from smolith import (
    ActionStep,
    AgentPausedError,
    AgentToolCallError,
    CodeAgent,
    Decision,
    Journal,
    PlanningStep,
    SystemPromptStep,
    TaskStep,
    ToolCallingAgent,
)

FIXTURES = Path(__file__).parent / "fixtures" / "b6a3864"
DAY = datetime.date(2024, 5, 6)
SALES = [{"region": "North", "units": 3, "price": 2.5}, {"region": "South", "units": 10, "price": 1234.75}]
UMSATZ = [{"region": "Nord", "units": 3, "price": 2.5}, {"region": "Süd", "units": 10, "price": 1234.75}]

# For each paused run: what it waits for, the calls that are made once that is approved, and its answer.
PAUSED = {
    "mid_code": (
        [("ship", {"speed": "fast", "size": [3, 4]})],
        [("ship", Speed.FAST, (3, 4), "none"), ("reserve", "washer")],
        ["reserved nut", "shipped", "reserved washer"],
    ),
    "clean_table": ([("book", {"rows": SALES, "total": 12355.0})], [("book", SALES, 12355.0)], "booked 2"),
    "awkward_table": ([("book", {"rows": UMSATZ, "total": 12355.0})], [("book", UMSATZ, 12355.0)], "booked 2"),
    "approve_code": ([(None, 'final_answer(reserve("gear"))')], [("reserve", "gear")], "reserved gear"),
    "parallel": (
        [("pay", {"to": "Ada", "amount": 12.5}), ("pay", {"to": "Bo", "amount": 7})],
        [("pay", "Ada", 12.5), ("pay", "Bo", 7)],
        "both paid",
    ),
    "managed": ([("pay", {"to": "Cy", "amount": 40.5})], [("pay", "Cy", 40.5)], "paid Cy"),
    "decided": ([], [("pay", "Di", 5)], "paid Di"),
    "edited": ([], [("pay", "Ed", 9)], "paid Ed"),
}
UNDECIDED = [name for name, (waiting, *_) in PAUSED.items() if waiting]


@pytest.fixture
def journal(tmp_path):
    calls.clear()
    return Journal(shutil.copy(FIXTURES / "runs.db", tmp_path))


def agent_of(name, journal):
    return getattr(agents, name)(journal=journal, approver="defer")


def waiting_in(journal, name):
    return [(approval.tool, approval.input) for approval in journal.approvals(name)]


def assert_called(expected):
    """Parallel calls come in any order."""
    assert sorted(calls, key=repr) == sorted(expected, key=repr)


def holds(new, old):
    """Whether `new` has all that `old` has. Fields may be added to a format."""
    if isinstance(old, dict):
        return isinstance(new, dict) and all(key in new and holds(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return isinstance(new, list) and len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_every_run_is_listed(journal):
    listed = {run.id: (run.status, run.turns) for run in journal.runs()}
    assert listed == {"conversation": ("answered", 2)} | dict.fromkeys(PAUSED, ("paused", 1))
    assert journal.answer("conversation") == (24710.0, DAY)
    assert journal.files("conversation") == {"out/report.txt": b"first, second", "raw.bin": b"\0\xff"}


def test_a_conversation_goes_on_with_its_memory_variables_and_files(journal):
    agent = agent_of("conversation", journal)
    *restored, twice = agent.run("What is left?", run_id="conversation")

    kept = {"day": DAY, "pair": (1, 2), "tags": {"a"}, "cents": decimal.Decimal("0.10")}
    files = [agents.TABLES["sales.csv"].encode(), b"first, second", b"\0\xff"]
    assert restored == [24710.0, 2, kept, True, SALES, files, random.Random(7).randrange(1000)]
    # Functions come back only under the same minor version of Python.
    made_with = json.loads((FIXTURES / "made_with.json").read_text())["python"]
    assert twice == (42 if made_with.startswith("{}.{}.".format(*sys.version_info)) else None)
    assert [type(step) for step in agent.memory.steps].count(TaskStep) == journal.run("conversation").turns == 3
    assert (calls, agent.model.asked) == ([], 1)
    assert agent_of("conversation", journal).replay_run("conversation") == [*restored, twice]


def test_the_last_released_answer_can_be_forked_after_a_follow_up(journal):
    first = agent_of("conversation", journal).run("What is left?", run_id="conversation")
    agent = agent_of("conversation", journal)
    assert agent.run("What is left?", run_id=agent.fork("conversation", turn=2)) == first
    with pytest.raises(Exception, match="kept only a run's latest state"):
        agent.fork("conversation", turn=1)


@pytest.mark.parametrize(("rerun", "made"), [("nothing", []), ("code", []), ("all", [("reserve", "bolt")])])
def test_a_conversation_replays(journal, rerun, made):
    agent = agent_of("conversation", journal)
    assert agent.replay_run("conversation", rerun=rerun) == (24710.0, DAY)
    assert (calls, agent.model.asked) == (made, 0)


@pytest.mark.parametrize("name", PAUSED)
def test_each_approved_call_runs_once_with_the_recorded_arguments(journal, name):
    waiting, made, answer = PAUSED[name]
    assert holds(list(map(list, waiting_in(journal, name))), list(map(list, waiting)))
    for approval in journal.approvals(name):
        journal.decide(name, approval.id, True)

    assert agent_of(name, journal).resume(name) == answer
    assert_called(made)
    assert (journal.run(name).status, journal.approvals(name), journal.answer(name)) == ("answered", [], answer)
    for rerun in ("nothing", "code"):
        assert agent_of(name, journal).replay_run(name, rerun=rerun) == answer
    assert_called(made)


@pytest.mark.parametrize("name", UNDECIDED)
def test_a_run_resumed_too_early_still_takes_decisions_by_the_ids_listed_before(journal, name):
    _, made, answer = PAUSED[name]
    listed = journal.approvals(name)
    with pytest.raises(AgentPausedError):
        agent_of(name, journal).resume(name)
    assert (calls, len(journal.approvals(name))) == ([], len(listed))

    for approval in listed:
        journal.decide(name, approval.id, True)
    assert agent_of(name, journal).resume(name) == answer
    assert_called(made)


@pytest.mark.parametrize("name", UNDECIDED)
def test_an_approver_decides_what_a_paused_run_waits_for(journal, name):
    waiting, made, answer = PAUSED[name]
    asked = []
    agent = getattr(agents, name)(journal=journal, approver=lambda approval: asked.append(approval) or True)
    assert (agent.resume(name), len(asked)) == (answer, len(waiting))
    assert_called(made)


def test_parallel_calls_are_rejected_and_edited_one_by_one(journal):
    first, second = journal.approvals("parallel")
    journal.decide("parallel", first.id, Decision.reject("not Ada"))
    journal.decide("parallel", second.id, Decision.edit({"to": "Bo", "amount": 6}))
    agent = agent_of("parallel", journal)
    assert (agent.resume("parallel"), calls) == ("both paid", [("pay", "Bo", 6)])
    assert "not Ada" in str(agent.write_memory_to_messages())


def test_events_and_the_export_keep_every_field(journal, tmp_path):
    stored = json.loads((FIXTURES / "export.json").read_text("utf-8"))
    exported = Command(tmp_path)("runs", "--journal", "runs.db", "export", "conversation", "--json")
    assert {"run_started", "code", "tool_called", "file_written"} <= {event["type"] for event in stored["events"]}
    assert holds(json.loads(exported.stdout), stored)
    assert holds(journal.events("conversation"), stored["events"])


def test_a_saved_agent_loads_and_still_asks_for_approval(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    loaded = CodeAgent.from_folder(FIXTURES / "agent")
    clerk = loaded.managed_agents["clerk"]
    assert (loaded.instructions, loaded.max_steps, loaded.executor_kwargs) == ("Be brief.", 7, {"timeout_seconds": 9})
    assert (type(clerk), clerk.max_steps, clerk.model.model_id) == (ToolCallingAgent, 3, "small")

    asked = []
    loaded.model = Script(code("final_answer([refund(1), clerk('Refund 2.')])"))
    clerk.model = Script([call("a", "refund", order=2, reason="late")], [call("b", "final_answer", answer="done")])
    loaded.approver = lambda approval: asked.append(approval.input["order"]) or True
    own, delegated = loaded.run("Go.")
    assert (own, asked) == ("refunded 1: unwanted", [1, 2]) and "done" in delegated


def test_pickled_steps_load_and_go_on():
    pytest.importorskip("PIL")
    prompt, *steps = pickle.loads((FIXTURES / "steps.pickle").read_bytes())
    task, plan, called, failed, answered = steps
    assert (type(prompt), prompt.system_prompt) == (SystemPromptStep, "Do the task.")
    assert list(map(type, steps)) == [TaskStep, PlanningStep, ActionStep, ActionStep, ActionStep]
    assert task.task_images[0].getpixel((1, 0)) == called.observations_images[0].getpixel((1, 0)) == (255, 0, 0)
    assert "Reserve a bolt" in plan.plan and plan.token_usage.input_tokens == 10
    assert [(each.name, each.arguments) for each in called.tool_calls] == [("reserve", {"item": "bolt"})]
    assert isinstance(failed.error, AgentToolCallError) and "item" in failed.error.message
    assert (answered.is_final_answer, answered.action_output) == (True, "done")
    assert "reserved bolt" in str(answered.model_input_messages)
    assert all(step.dict() and step.to_messages() for step in steps)

    # This reply is the fifth, so it is given only if the prompt holds the plan and the three actions.
    model = Script(*[None] * 4, [call("d", "final_answer", answer="again")])
    agent = ToolCallingAgent([agents.reserve], model, verbosity_level=-1)
    agent.memory.steps = steps
    assert agent.run("Once more.", reset=False) == "again"
