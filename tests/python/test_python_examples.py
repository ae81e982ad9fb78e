"""The programs in examples/python, run as they are."""

import os
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

from PIL import Image
from scripted import wait_until
from support.server import ChatServer, call, code

EXAMPLES = Path(__file__).parents[2] / "examples" / "python"


def start(name, *arguments, server=None, cwd=None):
    endpoint = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none"} if server else {}
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.Popen(command, env=os.environ | endpoint, cwd=cwd, stdout=subprocess.PIPE, text=True)


def output_of(process):
    output, _ = process.communicate(timeout=300)
    assert process.returncode == 0
    return output


def test_an_analysis_returns_a_chart(tmp_path):
    analysis = "revenue = (sales.units * sales.unit_price).groupby(sales.region).sum()\nprint(revenue)"
    with ChatServer([code(analysis), code("final_answer(revenue.plot.bar().figure)")]) as server:
        assert "Saved revenue.png" in output_of(start("sales_chart.py", server=server, cwd=tmp_path))
    assert "north" in server.told(1)
    assert len(Image.open(tmp_path / "revenue.png").getcolors(100_000)) > 2


def test_a_manager_asks_two_specialists():
    replies = [
        code("n = storekeeper('Count the hinges.')\nfinal_answer(accountant('Value them.', {'n': int(n)}))"),
        call("units_in_stock", item="hinge"),
        call("final_answer", answer=18),
        code("final_answer(n * unit_price('hinge'))"),
    ]
    with ChatServer(replies) as server:
        assert output_of(start("manager.py", server=server)).endswith("63.0 (440 tokens in all)\n")


def test_a_handler_serves_one_user_while_another_cancels():
    with ChatServer([code("secret = 1\nwhile True: pass"), code("final_answer('secret' in globals())")]) as server:
        handler = start("web_handler.py", "0", server=server)
        try:
            port = int(handler.stdout.readline().split()[-1])
            with socket.create_connection(("127.0.0.1", port)) as impatient:
                impatient.sendall(b"GET /?task=Endless HTTP/1.0\r\n\r\n")
                wait_until(lambda: not server.replies[1:])
                assert urllib.request.urlopen(f"http://127.0.0.1:{port}/?task=Quick", timeout=60).read() == b"False\n"
            assert handler.stdout.readline() == "Cancelled: 'Endless'\n"
            assert "Endless" not in str(server.requests[1])
        finally:
            handler.terminate()
            handler.communicate()


def test_the_embedded_model_takes_a_task():
    # The test model is too small to be held to the right answer.
    output = output_of(start("embedded_model.py", "HuggingFaceTB/SmolLM2-135M-Instruct"))
    assert "Running this code" in output and "Final answer" in output
