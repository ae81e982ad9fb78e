"""A journal that was opened before `fork`, as `multiprocessing` leaves one."""

import subprocess
import sys
from pathlib import Path

import pytest

from smolith import Journal

PROGRAM = """
import os, sys
from cluster_agents import agent

agent.journal = sys.argv[1]
agent.run("<<final_answer(1)>>", run_id="before")
has_begun, begins = os.pipe()
has_left, leaves = os.pipe()
if os.fork():
    os.read(has_begun, 1)
    agent.run("<<final_answer(2)>>", run_id="parent")
    sys.exit()
os.close(leaves)
agent.run("<<final_answer(3)>>", run_id="child")
os.write(begins, b"!")
os.read(has_left, 1)
agent.run("<<final_answer(4)>>", run_id="orphan")
sys.stdout.flush()
os._exit(0)
"""


@pytest.mark.parametrize("store", ["file", "database"])
def test_a_child_goes_on_recording_after_its_parent_has_left(store, tmp_path, request):
    location = str(tmp_path / "runs.db") if store == "file" else request.getfixturevalue("database").url
    command = [sys.executable, "-c", PROGRAM, location]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True, timeout=300)
    journal = Journal(location)
    answers = {run.id: journal.answer(run.id) for run in journal.runs()}
    assert answers == {"before": 1, "parent": 2, "child": 3, "orphan": 4}, done.stderr
