"""Short versions of the drills."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[2] / "scripts"


def counts_of(drill, *arguments):
    done = subprocess.run([sys.executable, SCRIPTS / drill, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return {name: int(count) for name, count in re.findall(r"(\w[\w ]*): (\d+)", done.stdout.splitlines()[-1])}


def test_killed_runs_resume():
    counts = counts_of("crash-drill", "--kills", "16")
    assert counts["right answer"] + counts["unknown outcome reported"] == counts["runs"] >= 16
    assert counts["right answer"] > 0 == counts["effects repeated"]


def test_runs_survive_the_loss_of_workers_and_the_database():
    pytest.importorskip("temporalio")
    if not shutil.which("temporal"):
        pytest.skip("the `temporal` command is not on PATH")
    counts = counts_of("failover", "--runs", "18", "--failover-seconds", "5", "--outage-seconds", "1")
    assert counts["right answer"] + counts["unknown outcome reported"] == 18
    assert counts["right answer"] > 0 == counts["effects repeated"]
