"""A sandbox lives on for as long as it is up to date, and a run can be forked at any step."""

import asyncio
import datetime
import os
import re
import signal
import time
from pathlib import Path

import pytest
from scripted import coder

from smolith import AgentError, Decision, Journal, tool

# A connection cannot be saved, so it shows whether the sandbox was kept.
LIVE = "import os, sqlite3\ndb = sqlite3.connect(':memory:', check_same_thread=False)\ndb.execute('create table t (n)')"
ROWS = "[n for n, in db.execute('select n from t')]"

pytestmark = pytest.mark.filterwarnings("ignore:.*`?db`?")


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "runs.db")


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool(needs_approval=lambda amount, **_: amount > 10)
    def pay(amount: int, key: str = "") -> int:
        """Pays."""
        paid.append(amount)
        return amount

    return pay


def decide_all(agent, decision=True):
    result = agent.run("go", run_id="r", return_full_result=True)
    while result.state == "paused":
        for approval in result.approvals:
            agent.journal.decide("r", approval, decision)
        result = agent.resume("r", return_full_result=True)
    return result.output


def test_a_follow_up_keeps_its_sandbox_and_takes_its_memory_from_the_journal(journal):
    agent = coder(LIVE + "\nfinal_answer(0)", f"final_answer({ROWS})", journal=journal)
    agent.run("first", run_id="r")
    agent.memory.reset()
    assert asyncio.run(agent.arun("second", run_id="r")) == []
    assert "first" in agent.model.seen()
    assert len(agent.memory.steps) == 4


@pytest.mark.parametrize("what", ["another process went on", "it was closed", "it died", "the run was deleted"])
def test_a_follow_up_does_not_trust_a_sandbox_that_is_out_of_date(journal, what):
    agent = coder("import os\nn = 1\nfinal_answer(os.getpid())", "final_answer(globals().get('n'))", journal=journal)
    pid, expected = agent.run("first", run_id="r"), 1
    if what == "another process went on":
        expected = coder("n = 2\nfinal_answer(n)", journal=journal).run("aside", run_id="r")
    elif what == "it was closed":
        agent.cleanup()
    elif what == "it died":
        os.kill(pid, signal.SIGKILL)
    else:
        expected = journal.delete("r")
    assert agent.run("second", run_id="r") == expected
    assert ("first" in agent.model.seen()) == (what != "the run was deleted")


def test_approved_code_goes_on_from_its_call(journal, pay, paid, recwarn):
    step = """
        import uuid
        print('before')
        for amount in (5, 20, 5, 30):
            db.execute('insert into t values (?)', [-amount])
            db.execute('insert into t values (?)', [pay(amount, uuid.uuid4().hex)])
    """
    agent = coder(LIVE, step, f"final_answer({ROWS})", tools=[pay], journal=journal, approver="defer")
    assert decide_all(agent) == [-5, 5, -20, 20, -5, 5, -30, 30]
    assert paid == [5, 20, 5, 30]
    assert agent.memory.steps[2].observations.count("before") == 1
    assert [str(each.message) for each in recwarn if "pay" in str(each.message)] == []


def test_threads_wait_in_their_calls_for_longer_than_the_time_limit(journal, pay, paid):
    step = (
        "from concurrent.futures import ThreadPoolExecutor\ngot = list(ThreadPoolExecutor(3).map(pay, [20, 1, 30, 40]))"
    )
    options = {"journal": journal, "approver": "defer", "executor_kwargs": {"timeout_seconds": 2}}
    agent = coder(LIVE, step, f"final_answer([got, {ROWS}])", tools=[pay], **options)
    result = agent.run("go", run_id="r", return_full_result=True)
    time.sleep(2.2)
    while result.state == "paused":
        journal.decide("r", result.approvals[0], True)
        result = agent.resume("r", return_full_result=True)
    assert (result.output, sorted(paid)) == ([[20, 1, 30, 40], []], [1, 20, 30, 40])


def test_a_rejection_is_raised_where_the_code_waits(journal, pay, paid):
    step = f"db.execute('insert into t values (1)')\ntry: pay(20)\nexcept PermissionError: final_answer({ROWS})"
    agent = coder(LIVE, step, tools=[pay], journal=journal, approver="defer")
    assert (decide_all(agent, Decision.reject("no")), paid) == ([1], [])


def test_a_manager_waits_for_its_managed_agent(journal, pay, paid):
    clerk = coder("final_answer(pay(20))", tools=[pay], name="clerk", description="Pays.")
    step = f"db.execute('insert into t values (1)')\nclerk('Pay.')\nfinal_answer({ROWS})"
    agent = coder(LIVE, step, managed_agents=[clerk], journal=journal, approver="defer")
    assert (decide_all(agent), paid) == ([1], [20])


@pytest.mark.parametrize("what", ["it died", "the user ran code in it"])
def test_a_step_that_no_longer_waits_runs_again_from_its_start(journal, pay, paid, what):
    steps = "import os\nn = 0\nprint(os.getpid())", "n += pay(1)\nn += pay(20)\nfinal_answer(n)"
    agent = coder(*steps, tools=[pay], journal=journal, approver="defer")
    result = agent.run("go", run_id="r", return_full_result=True)
    if what == "it died":
        os.kill(int(agent.memory.steps[1].observations.split()[-1]), signal.SIGKILL)
        time.sleep(0.2)
    else:
        assert agent.python_executor("n").output == 1
    journal.decide("r", result.approvals[0], True)
    assert (agent.resume("r"), paid) == (21, [1, 20])


def test_a_new_task_stops_the_code_that_waits(journal, pay, paid):
    agent = coder("n = 1\nn = pay(20)", "final_answer(n)", tools=[pay], journal=journal, approver="defer")
    assert agent.run("go", run_id="r", return_full_result=True).state == "paused"
    assert (agent.run("Never mind.", run_id="r"), paid) == (1, [])


def test_a_resume_after_a_failed_model_call_keeps_the_sandbox(journal):
    agent = coder(LIVE, f"final_answer({ROWS})", f"final_answer({ROWS})", journal=journal)
    agent.model.replies = (agent.model.replies[0], lambda _: 1 / 0, agent.model.replies[2])
    with pytest.raises(AgentError):
        agent.run("go", run_id="r")
    assert agent.resume("r") == []


def test_a_fork_names_the_calls_that_it_does_not_undo(journal, pay, paid):
    agent = coder(
        "n = pay(1)", "n += pay(2)\nopen('n.txt', 'w').write('3')", "final_answer(n)", tools=[pay], journal=journal
    )
    assert agent.run("go", run_id="r") == 3
    with pytest.warns(UserWarning, match=r'does not undo.*pay\(\{"amount":2'):
        fork = agent.fork("r", step=1, code="n += 40")
    assert journal.run(fork).origin == {"run": "r", "turn": 1, "step": 1}
    assert (agent.resume(fork), paid) == (41, [1, 2])
    assert [step.code_action for step in agent.memory.steps[1:]] == ["n = pay(1)", "n += 40", "final_answer(n)"]
    assert (journal.files(fork), journal.files("r", turn=1)) == ({}, {"n.txt": b"3"})
    with pytest.raises(ValueError, match="`step` must be a whole number"):
        agent.fork("r", step=-1)


def test_a_fork_has_the_memory_as_callbacks_had_left_it_then(journal):
    def forget(step, agent):
        for earlier in agent.memory.steps[1:]:
            earlier.observations = f"forgotten in step {step.step_number}"

    coder("print('one')", "print('two')", "final_answer(3)", journal=journal, step_callbacks=[forget]).run(
        "go", run_id="r"
    )
    agent = coder("final_answer(0)", journal=journal)
    agent.run("Go on.", run_id=journal.fork("r", step=2))
    assert "forgotten in step 2" in agent.model.seen()
    assert "forgotten in step 3" not in agent.model.seen()


def test_pruning_returns_what_it_removed(journal):
    coder("final_answer(1)", journal=journal).run("go", run_id="r")
    assert journal.prune(older_than=datetime.timedelta(days=1)) == []
    assert [run.id for run in journal.prune(max_bytes=0)] == ["r"]
    assert journal.runs() == []


def resume_in_another_sandbox(journal, steps, tools, decision=True):
    """Each decision is followed by a new agent, as it would be by a new process."""
    with coder(*steps, tools=tools, journal=journal, approver="defer") as agent:
        result = agent.run("go", run_id="r", return_full_result=True)
    while result.state == "paused":
        [approval] = result.approvals
        journal.decide("r", approval, decision(approval) if callable(decision) else decision)
        with coder(steps[-1], tools=tools, journal=journal, approver="defer") as agent:
            result = agent.resume("r", return_full_result=True)
    return result.output


@pytest.mark.filterwarnings("error")
def test_a_loop_over_a_saved_set_makes_each_call_once(journal, pay, paid):
    steps = ["due = set(range(400))\ndue -= set(range(395))\ndue |= {1, 3, 64, 1000}\norder = list(due)"]
    steps += ["done = [pay(amount) for amount in due]", "final_answer([order, done])"]
    order, done = resume_in_another_sandbox(journal, steps, [pay])
    assert paid == order == done


def test_calls_that_come_in_another_order_are_never_repeated(journal, pay, paid, tmp_path):
    (folder := tmp_path / "marks").mkdir()
    marker = folder / "second"
    loop = f"import os\nfor amount in [3, 1, 20, 2] if os.path.exists({str(marker)!r}) else [1, 2, 20, 3]: pay(amount)"
    options = {"tools": [pay], "journal": journal, "approver": "defer", "executor_kwargs": {"read": [folder]}}
    paused = coder(loop, **options).run("go", run_id="r", return_full_result=True)
    marker.touch()
    journal.decide("r", paused.approvals[0], True)
    agent = coder("final_answer(0)", **options)
    with pytest.warns(UserWarning) as warned:
        agent.resume("r")
    assert paid == [1, 2, 20]
    for told in (agent.model.seen(), " ".join(str(each.message) for each in warned)):
        assert re.search(r"another order.*Not made, though they returned: pay\([^)]*3", told)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("edit", [{}, {"note": "edited"}])
def test_an_approved_path_into_the_workspace_leads_to_its_file(journal, edit):
    @tool(needs_approval=True)
    def upload(path: Path, note: str) -> str:
        """Uploads."""
        return f"{path.read_text()} {note}"

    steps = ["import os\nopen('report', 'w').write('sums')\npath = os.path.abspath('report')"]
    steps += ["sent = [upload(path, 'a'), upload(path, 'b')]", "final_answer(sent)"]
    decide = (lambda approval: Decision.edit(approval.input | edit)) if edit else True
    sent = resume_in_another_sandbox(journal, steps, [upload], decide)
    assert sent == (["sums edited"] * 2 if edit else ["sums a", "sums b"])


def test_a_fork_that_has_yet_to_go_on_is_pruned_only_on_request(journal):
    agent = coder("n = 1", "final_answer(n)", journal=journal)
    agent.run("go", run_id="r")
    fork = agent.fork("r", step=1)
    journal.prune(max_bytes=0)
    assert [run.id for run in journal.runs()] == [fork]
    journal.prune(max_bytes=0, unfinished=True)
    assert journal.runs() == []
