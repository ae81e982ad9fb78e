"""The Hub's real client reads its address on import, so each test is a program of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hub_stand_in import Hub

pytest.importorskip("huggingface_hub")

START = '''
import os, sys

def keep_to_loopback(event, arguments):
    assert event != "socket.getaddrinfo" or arguments[0] in ("127.0.0.1", b"127.0.0.1"), arguments

sys.addaudithook(keep_to_loopback)

from smolith import CodeAgent, Tool, ToolCallingAgent, ToolCollection, load_tool, tool
from tool_peers import Scripted

@tool
def process() -> int:
    """Says where it runs."""
    return os.getpid()
'''


@pytest.fixture
def hub(site):
    return Hub(site)


@pytest.fixture
def run(hub, tmp_path):
    def run(code):
        (tmp_path / "program.py").write_text(START + textwrap.dedent(code))
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}
        environment["PYTHONPATH"] += os.pathsep + str(Path(__file__).parent)
        subprocess.run([sys.executable, "program.py"], cwd=tmp_path, env=environment, check=True, timeout=300)

    return run


def test_a_tool_is_pushed_and_comes_back_sandboxed_unless_trusted(hub, run):
    hub.spaces["ada/where"] = {"README.md": b"---\nsdk: gradio\ntags:\n- maps\n---\nMy own words.\n"}
    run("""
        assert "/commit/" in process.push_to_hub("where", token="made-up")
        assert load_tool("ada/where")() != os.getpid()
        assert Tool.from_hub("ada/where", trust_remote_code=True, revision="main")() == os.getpid()
        [only] = ToolCollection.from_hub("ada/tools-1").tools
        assert only.name == "process" and only() != os.getpid()
    """)
    assert hub.commits == [("Upload tool", "Bearer made-up")]
    files = hub.spaces["ada/where"]
    assert sorted(files) == ["README.md", "app.py", "requirements.txt", "tool.py"]
    assert b"- maps\n- smolith\n- smolagents\n- tool\n---\nMy own words." in files["README.md"]


def test_an_agent_is_pushed_in_one_commit_and_comes_back_sandboxed_unless_trusted(hub, run):
    run("""
        helper = ToolCallingAgent([process], Scripted(), name="helper", description="Helps.")
        CodeAgent([process], Scripted(), managed_agents=[helper]).push_to_hub("ada/team", token="made-up")
        for trust in (False, True):
            agent = CodeAgent.from_hub("ada/team", trust_remote_code=trust, model=Scripted("final_answer(process())"))
            assert (agent.run("Go.") == os.getpid()) == trust
            assert (agent.managed_agents["helper"].tools["process"]() == os.getpid()) == trust
    """)
    assert len(hub.commits) == 1
    assert b"- agent" in hub.spaces["ada/team"]["README.md"]
