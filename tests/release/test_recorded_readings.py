"""A turn goes on under the readings with which it was recorded, and our own rewording fails no replay."""

import contextlib
import shutil
import sqlite3
from pathlib import Path

import pytest
import reading_agents as agents
from release_agents import calls, pay

from smolith import AgentError, Journal

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ROWS = [{"region": "North", "units": 3}, {"region": "South", "units": 10}]
# For each run: the call that waits, and the answer.
RUNS = {
    "summed": (("book", ROWS, 13), "booked 2"),
    "delegated": (("book", ROWS, 13), "booked 2"),
    "paying": (("pay", "Ada", 2), "paid"),
}


@pytest.fixture
def released(tmp_path):
    return shutil.copy(Path(__file__).parent / "fixtures" / "b6a3864" / "readings.db", tmp_path)


@pytest.fixture
def current(tmp_path):
    (tmp_path / "sales.csv").write_text(agents.TABLE.replace("Total,13\n", ""))
    for name in RUNS:
        agents.pause(
            name, tmp_path / "runs.db", tmp_path / "sales.csv", **({"first": "9x"} if name == "paying" else {})
        )
    return tmp_path / "runs.db"


def finish(name, path):
    calls.clear()
    journal = Journal(path)
    journal.decide(name, journal.approvals(name)[0], True)
    agent = getattr(agents, name)(journal=journal)
    made, answer = RUNS[name]
    assert (agent.resume(name), calls) == (answer, [made])
    return agent


def replay(name, path, rerun="nothing", **changes):
    return getattr(agents, name)(journal=path, **changes).replay_run(name, rerun=rerun)


def rewrite(path, table, column, where, old, new):
    """Makes the record what a version that reads or words things otherwise would have left."""
    cast = "BLOB" if table == "entries" else "TEXT"
    changed = f"CAST(replace(CAST({column} AS TEXT), :old, :new) AS {cast})"
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        statement = f"UPDATE {table} SET {column} = {changed} WHERE {where} AND instr(CAST({column} AS TEXT), :old)"
        assert database.execute(statement, {"old": old, "new": new}).rowcount > 0


@pytest.mark.parametrize("version", ["released", "current"])
@pytest.mark.parametrize("name", RUNS)
def test_replies_that_would_now_be_read_otherwise_resume_as_they_were_read(request, version, name):
    path = request.getfixturevalue(version)
    changes = [("<code>", "<run>"), ("I am done.", "final_answer(0)")]
    for old, new in changes + [("9x", "9")] * (version == "current"):
        rewrite(path, "entries", "value", "key LIKE '%/reply0'", old, new)
    finish(name, path)


def test_a_released_turn_keeps_its_table_and_what_the_model_was_told_of_it(released):
    task = finish("summed", released).memory.steps[0].task
    assert "`sales_rows` is already defined: a list of 2 dicts" in task and "No variable" not in task


def test_a_table_that_would_now_be_read_otherwise_keeps_its_rows(current):
    # The file is stored in base64, and this makes its header `region,12345`.
    rewrite(current, "entries", "value", "key = 'turn/1/task'", "cmVnaW9uLHVuaXRz", "cmVnaW9uLDEyMzQ1")
    assert "`sales_rows` is already defined" in finish("summed", current).memory.steps[0].task
    with pytest.warns(UserWarning, match="worded differently"):
        assert replay("summed", current, "code") == "booked 2"


@pytest.mark.parametrize("rerun", ["nothing", "code", "all"])
@pytest.mark.parametrize("name", RUNS)
def test_a_released_turn_replays_and_its_rewording_is_reported(released, name, rerun):
    finish(name, released)
    with pytest.warns(UserWarning, match="worded differently.*at step 1, message [12] of the prompt was") as warned:
        assert replay(name, released, rerun) == RUNS[name][1]
    assert len(warned) == 1


@pytest.mark.parametrize("version", ["released", "current"])
@pytest.mark.parametrize("name", ["summed", "paying"])
def test_a_reworded_system_prompt_is_reported_but_the_users_changes_fail(request, version, name):
    path = request.getfixturevalue(version)
    finish(name, path)
    rewrite(path, "events", "event", "true", "You solve tasks by", "Tasks are solved by")
    with pytest.warns(UserWarning, match="message 1 of the prompt was .*Tasks are solved by"):
        assert replay(name, path) == RUNS[name][1]

    for changes in [
        {"instructions": "Be thorough."},
        {"instructions": "brief."},
        {"instructions": None},
        {"tools": []},
        {"tools": [agents.book, pay]},
        {"prompt_templates": {"system_prompt": "Be brief."}},
    ]:
        with pytest.raises(AgentError, match="diverges"):
            replay(name, path, **changes)


def test_a_rewording_hides_no_change_in_what_code_prints(released):
    finish("summed", released)
    rewrite(released, "entries", "value", "key LIKE '%/outcome'", "2 of 2", "3 of 2")
    with pytest.warns(UserWarning, match="worded differently"), pytest.raises(AgentError, match="at step 2"):
        replay("summed", released, "code")
