"""The compose file, as far as it can be checked without a Docker engine."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture
def services():
    if not shutil.which("docker-compose"):
        pytest.skip("docker-compose is not on PATH")
    command, environment = ["docker-compose", "config", "--format", "json"], {**os.environ, "POSTGRES_PASSWORD": "x"}
    return json.loads(subprocess.check_output(command, cwd=DEPLOY, env=environment))["services"]


def test_nothing_is_published_beyond_loopback(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}


def test_the_workers_command_finds_its_agent(services, monkeypatch):
    pytest.importorskip("temporalio")
    from smolith.temporal import _worker

    build, (subcommand, target) = services["worker"]["build"], services["worker"]["command"]
    assert Path(build["context"], build["dockerfile"]).is_file()
    monkeypatch.chdir(DEPLOY)
    monkeypatch.syspath_prepend(DEPLOY)
    assert (subcommand, list(_worker._agents_in(target, None))) == ("worker", ["analyst"])
