"""What a client or a person approves is what runs: in the API, and on the page with real clicks and keys."""

import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime

import pytest
from support.server import call, code

pytest.importorskip("httpx")
expect = pytest.importorskip("playwright.sync_api").expect
from serving import Served, button, environment, until  # noqa: E402

ORDER = 1234567890123456789
TWO_REFUNDS = code("final_answer([refund(1, 5.0), refund(2, 9000.0)])")
live_or_paused = pytest.mark.parametrize("paused", [False, True], ids=["live", "paused"])


@pytest.fixture
def waiting(serve, model):
    """Starts a run of the shop, and returns its server and its id once it waits for an approval."""

    def start(*replies, paused=False):
        model.replies += replies
        server = serve(python=True)
        run = server.start()
        server.wait_for(run, "approval_requested")
        if paused:
            server.close()
            server = serve(python=True)
            assert server.run(run)["status"] == "paused"
        return server, run

    return start


def decisions(server, run):
    return [event for _, event in server.events(run) if event["type"] == "approval_decided"]


def address(server, run):
    return f"/api/runs/{run}/approvals/{until(lambda: server.run(run)['approvals'])[0]['id']}"


@live_or_paused
@pytest.mark.parametrize("order", [ORDER, 2**80 + 1])
def test_an_edit_keeps_every_digit_and_one_that_does_not_fit_changes_nothing(waiting, paused, order):
    server, run = waiting(code("final_answer(refund(1, 5.0))"), paused=paused)
    asked = server.run(run)["approvals"]
    assert asked[0]["text"] == "refund(order_id=1, amount=5.0)"
    for edit, cause in [({"order_id": 1, "amount": "much"}, "amount"), ({"amount": 1}, "order_id"), ([], "object")]:
        refused = server.decide(run, {"edit": edit})
        assert refused.status_code == 400 and cause in refused.text
        assert server.run(run)["approvals"] == asked
    assert "REASON" in server.decide(run, "reject").json()["error"]["message"]
    assert server.decide(run, {"edit": {"order_id": order, "amount": 2.5}}, by="Ada").status_code == 202
    assert server.finish(run)["answer"] == f"refunded 2.5 for {order}"
    assert [event["by"] for event in decisions(server, run)] == ["Ada"]


@live_or_paused
def test_of_decisions_sent_together_one_counts(waiting, paused):
    server, run = waiting(TWO_REFUNDS, paused=paused)
    first = address(server, run)
    with ThreadPoolExecutor(8) as pool:
        responses = pool.map(lambda _: server.http.post(first, json={"decision": "approve"}), range(8))
    assert sorted(response.status_code for response in responses) == [202] + [409] * 7
    assert until(lambda: server.run(run)["approvals"])[0]["input"]["amount"] == 9000
    server.decide(run, {"reject": "No."})
    server.http.post(f"/api/runs/{run}/stop")
    assert decisions(server, run)[0]["by"] == "an API client"


def test_a_decision_of_an_earlier_turn_is_refused(waiting):
    server, run = waiting(code("final_answer(refund(1, 5.0))"), code("final_answer(refund(1, 9000.0))"))
    old = address(server, run)
    assert server.http.post(old, json={"decision": "approve"}).status_code == 202
    server.finish(run)
    assert server.http.post(old, json={"decision": "approve"}).status_code == 409
    server.start("More.", run)
    asked = until(lambda: server.run(run)["approvals"])
    for stale in [old, old.partition("~")[0]]:
        assert server.http.post(stale, json={"decision": "approve"}).status_code == 409
    assert server.run(run)["approvals"] == asked


@live_or_paused
def test_the_page_edits_one_argument_and_keeps_the_others(waiting, page, paused):
    server, run = waiting(code(f"final_answer(refund({ORDER}, 5.0))"), paused=paused)
    page.goto(f"{server.address}#{run}")
    expect(page.locator(".approval .source")).to_have_text(f"refund(order_id={ORDER}, amount=5.0)")
    button(page, "Edit").click()
    editor, began = page.get_by_label("Edited input"), time.time()
    unedited = editor.input_value()
    assert unedited == f'{{\n  "order_id": {ORDER},\n  "amount": 5.0\n}}'
    for wrong, reason in [("5.0,", "not JSON"), ('"much"', "amount")]:
        editor.fill(unedited.replace("5.0", wrong))
        button(page, "Approve").click()
        expect(page.locator(".approval").get_by_role("alert")).to_contain_text(reason)
        expect(editor).to_have_value(unedited.replace("5.0", wrong))
    editor.fill(unedited.replace("5.0", "3.0"))
    page.get_by_label("Your name").fill("Ada <b>")
    button(page, "Approve").click()
    expect(page.locator(".answer")).to_have_text(f"refunded 3.0 for {ORDER}")
    expect(page.locator(".note.good")).to_contain_text(re.compile(rf'{ORDER},\s+"amount": 3\.0\s.*By Ada <b> · ', re.S))
    decided = datetime.fromisoformat(page.locator(".note time").get_attribute("datetime").replace("Z", "+00:00"))
    assert began - 1 <= decided.timestamp() <= time.time()


def test_numbers_keep_their_digits_in_calls_answers_and_exports(waiting, page, tmp_path):
    answer = "{'id': 12345678901234567, '2': 5.0, '1': [-9007199254740993]}"
    server, run = waiting(code(f"refund({ORDER}, 5.0)\nfinal_answer({answer})"), code("final_answer(2**53 + 1)"))
    server.decide(run, "approve")
    assert repr(server.finish(run)["answer"]) == answer
    server.finish(server.start("More.", run))
    (tmp_path / "run.html").write_bytes(server.http.get(f"/api/runs/{run}/export").content)
    for shown in [f"{server.address}#{run}", (tmp_path / "run.html").as_uri()]:
        page.goto(shown)
        expected = ['{ "id": 12345678901234567, "2": 5.0, "1": [ -9007199254740993 ] }', "9007199254740993"]
        expect(page.locator(".answer")).to_have_text(expected)
        page.locator(".call > summary", has_text=f"order_id={ORDER}, amount=5.0").click()
        expect(page.locator(".call .source")).to_have_text(f'{{ "order_id": {ORDER}, "amount": 5.0 }}')


def test_the_page_shows_the_hosts_text_and_says_when_there_is_more(waiting, page):
    server, run = waiting(code("order('nut\\r\\u202ebolt' + ' and so on' * 150, 1)"))
    page.set_viewport_size({"width": 400, "height": 600})
    page.goto(f"{server.address}#{run}")
    text = page.locator(".approval .source").text_content()
    assert text == server.run(run)["approvals"][0]["text"] and r"nut\r\u202ebolt" in text
    expect(page.locator(".approval .more")).to_be_visible()


def press_twice(page, clicks):
    """A double click whose second half comes once the next card is under the pointer."""
    button(page, "Approve").click()
    second = page.locator(".approval", has_text="9000").get_by_role("button", name="Approve", exact=True)
    second.wait_for()
    if clicks == 2:
        expect(second).to_be_enabled()
        assert second.evaluate("node => node.matches(':hover')")
    page.mouse.down(click_count=clicks)
    page.mouse.up(click_count=clicks)


def click_twice_quickly(page):
    # The delay of 700 ms never ends, so that a slow machine cannot outlast it.
    page.evaluate("{ const set = setTimeout; setTimeout = (f, ms, ...rest) => ms !== 700 && set(f, ms, ...rest); 0 }")
    press_twice(page, 1)


def hold_enter(page):
    page.get_by_label("Task").fill("A draft")
    button(page, "Approve").focus()
    page.keyboard.down("Enter")
    expect(page.locator(".approval")).to_contain_text("9000")
    expect(button(page, "Approve")).to_be_enabled()
    page.keyboard.down("Enter")
    button(page, "Approve").focus()
    page.keyboard.down("Enter")
    page.keyboard.up("Enter")


@pytest.mark.parametrize("gesture", [lambda page: press_twice(page, 2), click_twice_quickly, hold_enter])
def test_one_gesture_approves_one_card(waiting, page, gesture):
    server, run = waiting(TWO_REFUNDS, code("final_answer('refused')"))
    page.goto(f"{server.address}#{run}")
    expect(button(page, "Approve")).to_be_enabled()
    gesture(page)
    button(page, "Reject").click()
    expect(page.locator(".answer")).to_have_text("refused")
    decided = [(event["decision"], event["by"]) for event in decisions(server, run)]
    assert decided == [("approve", "the web page"), ({"reject": ""}, "the web page")]


def test_one_click_allows_a_tool_and_no_other_for_the_rest_of_the_run(waiting, page):
    server, run = waiting(code("paid = [refund(n, 1.0) for n in range(40)]\norder('nut', 1)\nfinal_answer(len(paid))"))
    page.goto(f"{server.address}#{run}")
    button(page, "Allow refund for the rest of the run").click()
    expect(page.locator(".approval h2")).to_have_text("Allow this call of order?")
    button(page, "Approve").click()
    expect(page.locator(".answer")).to_have_text("40")
    expect(page.locator(".note").first).to_contain_text("Approved refund for the rest of the run.")


@pytest.fixture
def post_office(model, tmp_path):
    """A tool-calling agent whose tool refuses more than its schema does."""
    pytest.importorskip("pydantic")
    program = f"""
import pydantic, smolith
class Parcel(pydantic.BaseModel):
    town: str
    @pydantic.field_validator("town")
    def is_known(cls, town):
        if town == "Atlantis":
            raise ValueError("no van goes there")
        return town
@smolith.tool
def ship(parcel: Parcel) -> str:
    '''Ships a parcel.

    Args:
        parcel: What to ship.
    '''
    return parcel.town
ship.needs_approval = True
model = smolith.OpenAIModel("scripted", api_base={model.url!r}, api_key="unused")
smolith.serve(smolith.ToolCallingAgent(tools=[ship], model=model), port="0")
"""
    (tmp_path / "post.py").write_text(program)
    with closing(Served([sys.executable, tmp_path / "post.py"], environment(model, tmp_path))) as server:
        yield server


def test_a_request_that_is_asked_again_shows_why_and_keeps_the_edit(post_office, model, page):
    model.replies += [call("ship", parcel={"town": "Ashby"}), call("final_answer", answer="done")]
    page.goto(f"{post_office.address}#{post_office.start()}")
    button(page, "Edit").click()
    editor = page.get_by_label("Edited input")
    editor.fill(editor.input_value().replace("Ashby", "Atlantis"))
    button(page, "Approve").click()
    expect(page.locator(".approval").get_by_role("alert")).to_contain_text("no van goes there")
    editor.fill(editor.input_value().replace("Atlantis", "Brill"))
    button(page, "Approve").click()
    expect(page.locator(".answer")).to_have_text("done")
    assert "Brill" in model.requests[1]["messages"][-1]["content"]


def test_approving_for_the_run_covers_the_calls_that_already_wait(post_office, model):
    calls = [call("ship", parcel={"town": town})["tool_calls"][0] | {"id": town} for town in ["Ashby", "Brill", "Cole"]]
    model.replies += [{**call("ship"), "tool_calls": calls}, call("final_answer", answer="done")]
    run = post_office.start()
    until(lambda: len(post_office.run(run)["approvals"]) == 3)
    assert post_office.decide(run, "approve_for_run", by="Ada").status_code == 202
    assert post_office.finish(run)["answer"] == "done"
    assert sorted(event["by"] for event in decisions(post_office, run)) == ["Ada", *["an approval for the run"] * 2]
