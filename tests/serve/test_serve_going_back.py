"""Forks, each turn's files and live sandboxes, through the API and on the page."""

import base64
import io
import os

import pytest
from support.server import ChatServer, code

pytest.importorskip("httpx")
expect = pytest.importorskip("playwright.sync_api").expect
from serving import button, until  # noqa: E402

both_kinds = pytest.mark.parametrize("python", [False, True], ids=["flags", "python"])
CONNECT = "import sqlite3\ndb = sqlite3.connect(':memory:')\ndb.execute('create table t as select 7')"
QUERY = "db.execute('select * from t').fetchone()[0]"
KEPT_SANDBOXES = 8


@pytest.fixture
def counted(serve, model):
    """A server, and its run of three steps. The second calls `stock`, and has a call of `order` rejected."""
    model.replies += [code("n = 1"), code("n += stock('bolt')\norder('nut', 1)"), code("final_answer(n)")]
    server = serve(python=True)
    run = server.start("Count.")
    server.decide(run, {"reject": "No."})
    assert server.finish(run)["answer"] == 121
    return server, run


def go_back(page, step):
    button(page, "Go back to here").nth(step - 1).focus()
    page.keyboard.press("Enter")
    return page.get_by_role("dialog", name=f"Go back to step {step}")


def test_a_fork_is_listed_with_its_origin_and_goes_on_in_each_way(counted, model):
    server, run = counted
    made = server.http.post(f"/api/runs/{run}/fork", json={"step": 1})
    fork = made.json()
    assert (made.status_code, fork["later_calls"]) == (
        201,
        [{"turn": 1, "tool": "stock", "arguments": {"item": "bolt"}}],
    )
    listed = server.http.get("/api/runs").json()["runs"][0]
    assert (listed["id"], listed["status"]) == (fork["id"], "forked")
    assert listed["origin"] == {"run": run, "turn": 1, "step": 1}

    model.replies += [code("final_answer(n)")] * 3
    assert server.http.post(f"/api/runs/{fork['id']}/resume").status_code == 202
    assert server.finish(fork["id"])["answer"] == 1
    edited = server.http.post(f"/api/runs/{run}/fork", json={"step": 1, "turn": 1, "code": "n += 5"}).json()["id"]
    server.http.post(f"/api/runs/{edited}/resume")
    assert server.finish(edited)["answer"] == 6
    whole = server.http.post(f"/api/runs/{run}/fork", json={}).json()
    assert (whole["status"], whole["warning"]) == ("answered", None)
    assert server.finish(server.start("Again.", whole["id"]))["answer"] == 121


def test_a_wrong_fork_is_told_why(counted):
    server, run = counted
    for body, status, cause in [
        ({"step": 4}, 400, "0 to 3"),
        ({"step": -1}, 400, "step"),
        ({"steps": 1}, 400, "unknown field"),
        ({"step": 1, "code": ""}, 400, "empty"),
        ({"step": 1, "code": "#" * (5 << 20)}, 413, "4 MB"),
    ]:
        response = server.http.post(f"/api/runs/{run}/fork", json=body)
        assert response.status_code == status and cause in response.json()["error"]["message"]
    assert server.http.post("/api/runs/none/fork", json={}).status_code == 404
    assert len(server.http.get("/api/runs").json()["runs"]) == 1


def test_the_page_goes_back_by_keyboard_in_each_way(counted, model, page):
    server, run = counted
    page.goto(f"{server.address}#{run}")
    origin = page.get_by_role("link", name=run)

    model.replies += [code("final_answer(n * 2)")]
    expect(go_back(page, 1).get_by_role("listitem")).to_have_text(['stock(item="bolt")'])
    page.keyboard.press("Enter")
    expect(page.locator(".answer")).to_have_text("2")
    expect(page.locator("#chat .note")).to_contain_text("does not undo")
    expect(page.locator("#origin")).to_have_text(f"Forked from step 1 of the run {run}.")
    expect(page.locator("#runs a[aria-current]")).to_contain_text("from step 1")
    origin.press("Enter")
    expect(page.locator(".answer")).to_have_text("121")
    expect(origin).to_be_hidden()

    model.replies += [code("final_answer(n * 3)")]
    expect(go_back(page, 2).get_by_role("note")).to_be_hidden()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Tab")
    page.keyboard.type("Triple it.")
    page.keyboard.press("Enter")
    expect(page.locator(".answer")).to_have_text("363")
    expect(page.locator(".asked")).to_have_text(["Count.", "Triple it."])
    page.go_back()
    expect(page.locator(".answer")).to_have_text("121")

    model.replies += [code("final_answer(n)")]
    dialog = go_back(page, 2)
    page.keyboard.press("ArrowUp")
    expect(dialog.get_by_role("listitem")).to_have_text(['stock(item="bolt")'])
    expect(dialog.get_by_label("Edited code")).to_have_value("n += stock('bolt')\norder('nut', 1)")
    for key in ["Tab", "Control+a", "Space", "Control+Enter"]:
        page.keyboard.press(key)
    expect(dialog.get_by_role("alert")).to_contain_text("the code is empty")
    page.keyboard.press("Backspace")
    page.keyboard.type("n += 1\nn *= 5")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".answer")).to_have_text("10")

    expect(go_back(page, 3).get_by_role("radio")).to_have_count(2)
    expect(page.get_by_role("combobox")).to_have_count(0)
    page.keyboard.press("Escape")
    assert len(server.http.get("/api/runs").json()["runs"]) == 4


def test_a_fork_goes_on_with_an_offered_model_and_keeps_it(serve, model, page):
    with ChatServer() as other:
        env = {"OPENAI_BASE_URL": other.url, "OPENAI_API_KEY": "for-the-other"}
        server = serve("--offer-model", "openai/other", "--offer-model", "openai/scripted", env=env)
        assert server.http.get("/api/agent").json()["models"] == ["openai/scripted", "openai/other"]
        model.replies += [code("n = 1"), code("final_answer(n)")]
        run = server.finish(server.start())["id"]

        fork = server.http.post(f"/api/runs/{run}/fork", json={"step": 1}).json()["id"]
        refused = server.http.post(f"/api/runs/{fork}/resume?model=openai/third")
        assert refused.status_code == 400 and "--offer-model" in refused.text
        other.replies += [
            code("rows = (n * i for i in range(2, 9))\nfinal_answer(0)"),
            code("final_answer(next(rows))"),
        ]
        server.http.post(f"/api/runs/{fork}/resume?model=openai/other")
        assert server.finish(fork)["answer"] == 0
        assert server.finish(server.start("More.", fork))["answer"] == 2
        model.replies += [code("final_answer(next(rows))")]
        server.http.post(f"/api/runs/{fork}/turns?model=openai/scripted", json={"task": "More."})
        assert server.finish(fork)["answer"] == 3

        other.replies += [code("final_answer(n * 7)")]
        page.goto(f"{server.address}#{run}")
        go_back(page, 1).get_by_label("Model").select_option("openai/other")
        button(page, "Go back").click()
        expect(page.locator(".answer")).to_have_text("7")
        assert [request["model"] for request in other.requests] == ["other"] * 3
        assert [request["model"] for request in model.requests] == ["scripted"] * 3


def test_a_fork_that_cannot_go_on_yet_keeps_its_instruction(serve, model, page):
    model.replies += [code("n = 1"), code("import time\nprint('asleep', flush=True)\ntime.sleep(600)")]
    server = serve("--max-runs", "1", "--timeout", "600")
    run = server.start()
    server.wait_for(run, "printed")
    page.goto(f"{server.address}#{run}")
    expect(page.locator(".output").last).to_have_text("asleep")
    dialog = go_back(page, 1)
    dialog.get_by_label("with a new instruction").check()
    dialog.get_by_role("textbox", name="New instruction").fill("Say n.")
    button(page, "Go back").dblclick()
    expect(page.get_by_role("alert")).to_contain_text("--max-runs")
    expect(page.get_by_role("status")).to_have_text("Forked")
    expect(button(page, "Resume")).to_be_visible()

    server.http.post(f"/api/runs/{run}/stop")
    server.finish(run)
    model.replies += [code("final_answer(n)")]
    page.get_by_label("Task").press("Enter")
    expect(page.locator(".answer")).to_have_text("1")
    assert len(server.http.get("/api/runs").json()["runs"]) == 2


def test_each_turn_shows_its_own_chart(serve, model, page):
    server, run, pictures = serve(), None, []
    for width in [10, 20]:
        pytest.importorskip("PIL.Image").new("RGB", (width, 5)).save(picture := io.BytesIO(), "png")
        pictures.append(picture.getvalue())
        model.replies += [code(f"open('chart.png', 'wb').write({pictures[-1]!r})\nfinal_answer('drawn')")]
        run = server.finish(server.start("Draw.", run))["id"]
    files = f"/api/runs/{run}/files"
    assert [server.http.get(f"{files}/chart.png{query}").content for query in ["?turn=1", ""]] == pictures
    assert server.http.get(f"{files}?turn=1").json() == {"files": [{"name": "chart.png", "size": len(pictures[0])}]}
    assert [server.http.get(f"{files}/chart.png?turn={turn}").status_code for turn in [3, "x"]] == [404, 400]

    export = base64.b64encode(server.http.get(f"/api/runs/{run}/export").content).decode()
    for address, controls in [(f"{server.address}#{run}", 2), (f"data:text/html;base64,{export}", 0)]:
        page.goto(address)
        for turn, width in enumerate([10, 20]):
            expect(page.locator(".file img").nth(turn)).to_have_js_property("naturalWidth", width)
        expect(button(page, "Go back to here")).to_have_count(controls)


@both_kinds
def test_the_latest_conversations_keep_their_live_sandbox(serve, model, python):
    server = serve(python=python)
    model.replies += [code(f"{CONNECT}\nimport os\nfinal_answer(os.getpid())")]
    first = server.finish(server.start())

    def follow_up_after(others, source):
        for _ in range(others):
            model.replies += [code("final_answer(0)")]
            server.finish(server.start())
        model.replies += [code(f"final_answer({source})")]
        return server.finish(server.start("More.", first["id"]))["answer"]

    assert follow_up_after(KEPT_SANDBOXES - 1, f"[os.getpid(), {QUERY}]") == [first["answer"], 7]
    assert follow_up_after(KEPT_SANDBOXES, "os.getpid()") != first["answer"]
    until(lambda: not os.path.exists(f"/proc/{first['answer']}"))


@both_kinds
@pytest.mark.parametrize("pauses", [False, True], ids=["waiting", "paused"])
def test_an_approved_step_goes_on_in_its_live_sandbox(serve, model, python, pauses):
    server = serve(python=True) if python else serve("--approve-code")
    last = ("order('nut', 1)\n" if python else "") + f"final_answer([os.getpid() == pid, {QUERY}])"
    model.replies += [code(f"{CONNECT}\nimport os\npid = os.getpid()"), code(last)]
    run = server.start()
    if not python:
        server.decide(run, "approve")
    if pauses:
        server.decide(run, "defer")
        assert server.finish(run)["status"] == "paused"
    server.decide(run, "approve")
    assert server.finish(run)["answer"] == [True, 7]
