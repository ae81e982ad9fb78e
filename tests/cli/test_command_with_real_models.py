"""Whole runs on a real model. It is the smallest one, so the run must end well but need not be right."""

import json
import os
import shutil
import socket
import subprocess
import time
import urllib.request

import pytest
from support.command import Command

TASK = "What is the sum of 17 and 25?"


def check(done):
    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode in (0, 3), done.stderr
    assert events[-1]["type"] == "run_finished" and events[-1]["spent"]["usage"]["output_tokens"] > 0
    return [event["type"] for event in events]


def test_the_embedded_model_always_writes_code(tmp_path):
    model = ["--model", "local/HuggingFaceTB/SmolLM2-135M-Instruct", "--max-tokens", "200"]
    assert "code" in check(Command(tmp_path)("run", TASK, *model, "--max-steps", "2", "--json"))


@pytest.fixture
def llama_server():
    if not shutil.which("llama-server") or "SMOLITH_TEST_GGUF" not in os.environ:
        pytest.skip("llama-server or SMOLITH_TEST_GGUF is missing")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["llama-server", "-m", os.environ["SMOLITH_TEST_GGUF"], "--port", str(port), "-t", "1", "-c", "2048"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not is_up(f"http://127.0.0.1:{port}/health"):
                assert server.poll() is None
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def is_up(url):
    try:
        return urllib.request.urlopen(url).status == 200
    except OSError:
        return False


def test_a_run_through_llama_cpp(tmp_path, llama_server):
    model = ["--api-base", llama_server, "--temperature", "0", "--max-tokens", "60"]
    assert "replied" in check(Command(tmp_path)("run", TASK, *model, "--max-steps", "1", "--json"))
