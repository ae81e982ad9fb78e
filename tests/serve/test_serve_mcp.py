"""`smolith mcp`, through the official client."""

import asyncio
import re

import pytest
from support.command import Command
from support.server import code

mcp = pytest.importorskip("mcp")
pytest.importorskip("httpx")
from serving import command_line, environment  # noqa: E402


@pytest.fixture
def stdio(model, tmp_path):
    def parameters(*flags, python=False):
        program, *arguments = command_line("mcp", model, *flags, python=python)
        return mcp.StdioServerParameters(command=program, args=arguments, env=environment(model, tmp_path))

    return parameters


def talk(server, conversation, **options):
    async def connected():
        async with mcp.Client(server, **options) as client:
            await conversation(client)

    asyncio.run(connected())


async def python(client, source, **more):
    result = await client.call_tool("run_python", {"code": source, **more})
    return result.content[0].text


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_variables_last_and_the_agent_answers(serve, stdio, model, transport, mode):
    async def conversation(client):
        assert [tool.name for tool in (await client.list_tools()).tools] == ["run_agent", "run_python"]
        assert await python(client, "n = 6\nprint('set')") == "set"
        failed = await client.call_tool("run_python", {"code": "print('before')\n1 / 0"})
        assert failed.is_error and re.match("before.*ZeroDivisionError", failed.content[0].text, re.S)
        assert await python(client, "n * 7") == "42"
        assert "NameError" in await python(client, "n", session="other")
        assert (await client.call_tool("run_python", {})).is_error

        steps = []

        async def note(progress, total, message):
            steps.append(progress)

        answer = await client.call_tool("run_agent", {"task": "Work."}, progress_callback=note)
        assert (answer.content[0].text, steps) == ("1", [1])
        run = answer.content[-1].text.removeprefix("run_id: ")
        assert (await client.call_tool("run_agent", {"task": "More.", "run_id": run})).content[0].text == "2"

    model.replies += [code("k = 1\nfinal_answer(k)"), code("final_answer(k + 1)")]
    talk(stdio() if transport == "stdio" else serve(verb="mcp").address, conversation, mode=mode)


def test_the_code_is_confined_and_can_be_given_up(stdio, tmp_path):
    (tmp_path / "secret.txt").write_text("hidden words")

    async def conversation(client):
        refused = await python(client, f"open({str(tmp_path / 'secret.txt')!r}).read()")
        assert "hidden words" not in refused and "Error" in refused
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(python(client, "while True: pass"), 1)
        assert await asyncio.wait_for(python(client, "1 + 1"), 120) == "2"

    talk(stdio("--timeout", "600"), conversation)


def test_a_python_agent_lends_its_tools_but_not_its_approvals(stdio, model, tmp_path):
    async def conversation(client):
        agent, sandbox = (await client.list_tools()).tools
        assert (agent.name, agent.description) == ("shop", "Runs the shop.")
        assert "stock(item)" in sandbox.description
        assert await python(client, "stock('bolt') + stock('nut')") == "165"
        assert "PermissionError" in await python(client, "order('nut', 1)")
        chart = await client.call_tool("run_python", {"code": "import matplotlib.pyplot as plt\n_ = plt.plot([1, 2])"})
        assert chart.content[1].mime_type == "image/png"

        paused = await client.call_tool("shop", {"task": "Order."})
        run = re.search(r"smolith runs approve (\w+)", paused.content[0].text)[1]
        assert (await client.call_tool("shop", {"task": "Go on.", "run_id": run})).is_error
        assert Command(tmp_path)("runs", "approve", run).returncode == 0
        assert (await client.call_tool("shop", {"run_id": run})).content[0].text == "ordered 2 nuts"
        assert "the task is empty" in (await client.call_tool("shop", {"run_id": run})).content[0].text

    model.replies += [code("final_answer(order('nut', 2))")]
    talk(stdio(python=True), conversation)


def test_http_needs_the_token(serve):
    server = serve(verb="mcp")
    assert server.http.post("/mcp", json={}, headers={"Authorization": ""}).status_code == 401
    assert server.http.post("/mcp", json={}, headers={"Origin": "http://other.example"}).status_code == 403
