"""The HTTP API, for an agent from flags and for one defined in Python."""

import base64
import socket
import subprocess
import sys

import pytest
from support.command import Command
from support.server import code

pytest.importorskip("httpx")
from serving import PYTHON_COMMAND, Served, environment, until  # noqa: E402

both_kinds = pytest.mark.parametrize("python", [False, True], ids=["flags", "python"])
SLEEP = code("import time\nprint('asleep', flush=True)\ntime.sleep(600)")


def attachment(name, data):
    return {"name": name, "data": base64.b64encode(data).decode()}


@both_kinds
def test_a_conversation_keeps_its_files_and_variables_from_other_ones(serve, model, python):
    server = serve(python=python)
    model.replies += [
        code("n = int(open('n.txt').read())\nopen('é & co.html', 'w').write('<b>')\nfinal_answer(n)"),
        code("final_answer('n' in globals())"),
        code("final_answer(n + 1)"),
    ]
    run = server.start("Read it.", files=[attachment("n.txt", b"41")])
    assert server.finish(run)["answer"] == 41
    assert server.finish(server.start("Another."))["answer"] is False
    assert "Read it." not in str(model.requests[1])
    assert server.finish(server.start("Add one.", run))["answer"] == 42
    assert "Read it." in str(model.requests[2])

    download = server.http.get(f"/api/runs/{run}/files/é & co.html")
    assert (download.content, download.headers["content-type"]) == (b"<b>", "application/octet-stream")
    assert download.headers["content-disposition"].startswith("attachment")
    assert [each["id"] for each in server.http.get("/api/runs?search=READ").json()["runs"]] == [run]
    assert server.http.delete(f"/api/runs/{run}").status_code == 204
    assert server.http.get(f"/api/runs/{run}").status_code == 404


@both_kinds
def test_a_conversation_outlives_its_server(serve, model, python):
    model.replies += [code("n = 41\nfinal_answer(n)"), code("final_answer(n + 1)")]
    server = serve(python=python)
    run = server.finish(server.start("First."))["id"]
    server.close()
    server = serve(python=python)
    assert server.finish(server.start("Second.", run))["answer"] == 42
    assert "First." in str(model.requests[1])


def test_a_stream_resumes_at_any_event(serve, model):
    server = serve("--approve-code")
    model.replies += [code("print('hello')"), code("final_answer(1)")]
    run = server.start()
    server.decide(run, "approve")
    live = []
    for place, event in server.events(run):
        live.append((place, event))
        if event["type"] == "approval_requested" and event["step"] == 2:
            break
    assert "printed" in [event["type"] for _, event in live]
    for (place, _), following in zip(live, live[1:], strict=False):
        assert next(server.events(run, **{"Last-Event-ID": place})) == following

    server.decide(run, "approve")
    server.finish(run)
    stored, lasting = list(server.events(run)), [each for each in live if "." not in each[0]]
    assert stored[: len(lasting)] == lasting
    assert list(server.events(run, **{"Last-Event-ID": live[-1][0]})) == stored[len(lasting) :]


def test_python_tools_checks_and_approvals_take_part(serve, model):
    server = serve(python=True)
    model.replies += [code("final_answer('rude')"), code("final_answer(order('nut', stock('nut')))")]
    run = server.start()
    assert until(lambda: server.run(run)["approvals"])[0]["input"] == {"item": "nut", "units": 45}
    assert server.decide(run, {"edit": "no object"}).status_code == 400
    server.decide(run, {"edit": {"item": "nut", "units": 3}})
    assert server.finish(run)["answer"] == "ordered 3 nuts"


def test_stop_does_not_wait_for_a_python_tool(serve, model):
    server = serve(python=True)
    model.replies += [code("wait_for_delivery()"), code("final_answer(stock('bolt'))")]
    run = server.start()
    server.wait_for(run, "tool_called")
    assert server.finish(server.start("Meanwhile."))["answer"] == 120
    server.http.post(f"/api/runs/{run}/stop")
    assert server.finish(run)["status"] == "cancelled"


@both_kinds
def test_a_run_that_waits_for_approval_makes_room_and_goes_on_later(serve, model, python):
    server = serve("--max-runs", "1", python=True) if python else serve("--max-runs", "1", "--approve-code")
    model.replies += [code("final_answer(order('nut', 1))" if python else "final_answer('ordered 1 nuts')")] * 2
    first = server.start()
    server.wait_for(first, "approval_requested")
    second = server.start()
    assert server.run(first)["status"] == "paused"
    server.wait_for(second, "approval_requested")
    server.decide(first, "approve")
    assert server.finish(first)["answer"] == "ordered 1 nuts"
    assert len(model.requests) == 2


@both_kinds
def test_ending_the_server_leaves_runs_resumable(serve, model, python):
    server = serve(python=python)
    model.replies += [SLEEP]
    run = server.start()
    server.wait_for(run, "printed")
    server.close()
    assert server.process.returncode == 0
    assert serve().run(run)["status"] == "cancelled"


def test_runs_are_capped_and_take_one_turn_at_a_time(serve, model):
    server = serve("--max-runs", "1")
    model.replies += [SLEEP]
    run = server.start()
    assert server.http.post(f"/api/runs/{run}/turns", json={"task": "More."}).status_code == 409
    refused = server.http.post("/api/runs", json={"task": "More."})
    assert refused.status_code == 429 and "--max-runs" in refused.text


def test_a_client_that_never_reads_holds_up_nobody(serve, model):
    server = serve("--approve-code")
    model.replies += [code("for _ in range(200): print('x' * 50_000)\nfinal_answer('done')")]
    run = server.start()
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.connect(("127.0.0.1", server.http.base_url.port))
        stalled.sendall(f"GET /api/runs/{run}/events?token={server.token} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        server.decide(run, "approve")
        assert server.finish(run)["answer"] == "done"


def test_a_run_of_another_process_is_followed_live(serve, model, tmp_path):
    server = serve()
    model.replies += [code("print(1)"), SLEEP]
    command = Command(tmp_path, model)
    with command.start("run", "Elsewhere.", *command.model, "--quiet") as process:
        run = until(lambda: server.http.get("/api/runs").json()["runs"])[0]["id"]
        for _, event in server.events(run):
            if (event["type"], event["step"]) == ("replied", 2):
                assert server.http.post(f"/api/runs/{run}/stop").status_code == 409
                process.kill()
    assert server.run(run)["status"] == "interrupted"


def test_only_the_token_and_the_servers_own_names_get_in(serve):
    server = serve("--allow-host", "agents.example")
    for path in ["/", "/api/runs", "/api/runs/a/events", "/v1/models", "/nothing"]:
        for wrong in ["", "Bearer wrong", f"Basic {server.token}"]:
            assert server.http.get(path, headers={"Authorization": wrong}).status_code == 401
    for headers, status in [
        ({"Host": "other.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": server.origin}, 200),
        ({"Host": "agents.example"}, 200),
    ]:
        assert server.http.get("/api/runs", headers=headers).status_code == status, headers


def test_bad_requests_are_told_why(serve):
    server = serve("--no-journal")
    for body, cause in [
        ({}, "task"),
        ({"task": " "}, "empty"),
        ({"task": "a", "file": []}, "unknown field"),
        ({"task": "a", "files": [attachment("../x", b"")]}, "plain relative path"),
        ({"task": "a", "files": [attachment("x", b"")] * 2}, "two files"),
    ]:
        response = server.http.post("/api/runs", json=body)
        assert response.status_code == 400 and cause in response.json()["error"]["message"]
    assert server.http.get("/api/runs/none/events").status_code == 404
    with socket.create_connection(("127.0.0.1", server.http.base_url.port)) as connection:
        head = f"POST /api/runs?token={server.token} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {10**9}\r\n\r\n"
        connection.sendall(head.encode())
        assert b" 413 " in connection.recv(1000)


def test_the_serve_function_goes_through_an_overridden_run(model, tmp_path):
    program = f"""
import smolith
class Loud(smolith.ToolCallingAgent):
    def run(self, task):
        return super().run(task.upper())
model = smolith.OpenAIModel("scripted", api_base={model.url!r}, api_key="unused")
smolith.serve(Loud(tools=[], model=model, journal={str(tmp_path / "own.db")!r}), port=0, token="secret")
"""
    model.replies += ['{"name": "final_answer", "arguments": {"answer": "fine"}}']
    server = Served([sys.executable, "-c", program], environment(model, tmp_path))
    try:
        run = server.finish(server.start("quiet"))
    finally:
        server.close()
    assert (server.token, run["task"], run["answer"]) == ("secret", "QUIET", "fine")
    assert run["id"] in Command(tmp_path)("runs", "--journal", "own.db").stdout


@pytest.mark.parametrize(
    "flags, cause",
    [(["nowhere:agent"], "no module"), (["json:decoder"], "no agent"), (["a:b", "--max-steps", "3"], "--max-steps")],
)
def test_a_wrong_agent_is_explained(flags, cause):
    failed = subprocess.run([*PYTHON_COMMAND, "serve", "--agent", *flags], capture_output=True, text=True)
    assert failed.returncode == 2 and cause in failed.stderr
