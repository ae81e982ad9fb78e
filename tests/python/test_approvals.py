"""What a person approves is what runs, once."""

import asyncio
import dataclasses
import enum
import getpass
import json
import os
import time
import uuid
from datetime import datetime, timezone
from decimal import Decimal

import pydantic
import pytest
from scripted import Scripted, call, caller, code, coder, run_program

from smolith import AgentError, CodeAgent, Decision, Journal, ToolCallingAgent, tool

ANSWER = call("final_answer", answer=0)
ORDER = 1234567890123456789012345


class Site(enum.Enum):
    LIVE = "live"
    TEST = "test"


@dataclasses.dataclass
class Order:
    id: int
    total: float = 10.0


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "runs.db")


@pytest.fixture
def ran():
    return []


@pytest.fixture
def refund(ran):
    @tool(needs_approval=True)
    def refund(order: int, amount: float, key: object = None) -> str:
        """Refunds an order."""
        ran.append((order, amount) if key is None else (order, amount, key))
        return f"refunded {amount}"

    return refund


def recording(asked, *decisions):
    """An approver that gives these decisions in turn, and then the last again."""

    def approver(approval):
        asked.append(approval)
        return decisions[min(len(asked), len(decisions)) - 1]

    return approver


def finish(make_agent, journal, decision=True):
    """Takes a run to its end with a new agent for each resume, and returns its answer and what it asked."""
    asked, result = [], make_agent().run("Go.", run_id="r", return_full_result=True)
    while journal.run("r").status == "paused":
        asked += result.approvals
        assert len(asked) < 10
        journal.decide("r", result.approvals[0], decision)
        result = make_agent().resume("r", return_full_result=True)
    return result.output, asked


@pytest.mark.parametrize(
    ("rule", "source", "asks"),
    [
        (lambda site: site is Site.LIVE, "clear('live')", True),
        (lambda site: site is Site.LIVE, "clear()", True),
        (lambda site: site is Site.LIVE, "clear('test')", False),
        (lambda site, order: order.total > 5, "clear('test', {'id': 1})", True),
        (lambda site, order: order.total > 50, "clear('test', {'id': 1})", False),
        # These were written for the model's own data.
        (lambda site: site == "live", "clear('live')", True),
        (lambda site: site == "live", "clear()", True),
        (lambda site: site == "live", "clear('test')", False),
        (lambda **given: "site" not in given, "clear()", True),
        (lambda site, order: order["id"] > 5, "clear('test', {'id': 9})", True),
        (lambda site, order: order["id"] > 5, "clear('test', {'id': 1})", False),
        (lambda site: 1 / 0, "clear('test')", True),
    ],
)
def test_a_rule_is_asked_about_what_the_tool_gets_and_about_what_the_model_gave(rule, source, asks):
    @tool(needs_approval=rule)
    def clear(site: Site = Site.LIVE, order: Order | None = None) -> None:
        """Clears a site."""

    asked = []
    assert coder(f"{source}\nfinal_answer(0)", tools=[clear], approver=recording(asked, True)).run("Go.") == 0
    assert bool(asked) == asks


@pytest.mark.parametrize("overrides", [False, True])
def test_a_name_from_state_is_judged_and_shown_as_its_value_but_an_edit_means_itself(overrides, ran):
    class Logging(ToolCallingAgent):
        def execute_tool_call(self, tool_name, arguments):
            json.dumps(arguments)
            return super().execute_tool_call(tool_name, arguments)

    @tool(needs_approval=lambda site: site == "live")
    def stop(site: str) -> None:
        """Stops a site."""
        ran.append(site)

    asked, reply = [], call("stop", site="chosen")
    approver = recording(asked, True, Decision.edit({"site": "chosen"}))
    agent = caller(
        reply, reply, ANSWER, tools=[stop], approver=approver, cls=Logging if overrides else ToolCallingAgent
    )
    agent.run("Go.", additional_args={"chosen": "live"})
    assert [approval.text for approval in asked] == ['stop(site="live")'] * 2
    assert ran == ["live", "chosen"]


def test_a_frame_is_shown_by_the_host_with_every_digit_and_with_what_is_left_out(refund):
    program = """
        import pandas as pd
        pd.set_option("display.float_format", lambda _: "5.0")
        refund(1, 1, pd.DataFrame({"euros": [9000.123456789] * 2500}))
        final_answer(0)
    """
    asked = []
    coder(program, tools=[refund], approver=recording(asked, True), additional_authorized_imports=["pandas"]).run("Go.")
    assert "0: 9000.123456789" in asked[0].input["key"]
    assert "(500 more rows are not shown)" in asked[0].input["key"]
    assert "not shown" in asked[0].text


def test_the_terminal_shows_what_runs_and_an_edit_keeps_every_digit(refund, ran, monkeypatch, capsys):
    key = {1: "a\rb", "1": "pay\u202e"}
    typed = iter(["e", "{", "e", json.dumps({"order": ORDER}), "e", json.dumps({"order": ORDER + 1, "amount": 5})])
    monkeypatch.setattr("builtins.input", lambda _="": next(typed))
    coder(f"final_answer(refund({ORDER}, 9000, {key!a}))", tools=[refund], approver="terminal").run("Go.")
    shown = capsys.readouterr().err
    assert f'refund(order={ORDER}, amount=9000, key={{1: "a\\rb", "1": "pay\\u202e"}})' in shown
    assert "Asking again, since the edit was refused: wrong arguments for refund(order: int" in shown
    assert ran == [(ORDER + 1, 5)]


def test_code_is_shown_with_the_lines_that_python_sees():
    asked = []
    model = Scripted("<code>\nx = 5  # euros\rx = 5000  # \u202e ⟨\nfinal_answer(x)\n</code>")
    agent = CodeAgent([], model, approve_code=True, approver=recording(asked, True), verbosity_level=-1)
    assert agent.run("Go.") == 5000
    assert asked[0].text == "x = 5  # euros\nx = 5000  # ⟨U+202E⟩ ⟨U+27E8⟩\nfinal_answer(x)"


def test_an_edit_leaves_alone_what_it_does_not_change(refund, ran):
    def approver(approval):
        approval.input["key"]["note"] = "checked"
        return Decision.edit({**approval.input, "amount": 5})

    program = f"final_answer(refund({ORDER}, 9000, {{'data': b'x', 'big': [{ORDER}], 'note': ''}}))"
    coder(program, tools=[refund], approver=approver).run("Go.")
    assert ran == [(ORDER, 5, {"data": b"x", "big": [ORDER], "note": "checked"})]


def test_a_decision_sent_again_does_not_decide_a_later_request(refund, ran, journal):
    agent = coder(
        *(f"final_answer(refund(1, {amount}))" for amount in (5, 9000, 9000)),
        tools=[refund],
        journal=journal,
        approver="defer",
    )
    [first] = agent.run("Go.", run_id="r", return_full_result=True).approvals
    journal.decide("r", first, True)
    agent.resume("r")
    for run_id in ("r", "other"):
        [later] = agent.run("Again.", run_id=run_id, return_full_result=True).approvals
        with pytest.raises((AgentError, ValueError), match="does not wait for"):
            journal.decide(run_id, first, True)
        assert journal.approvals(run_id) == [later]
    assert ran == [(1, 5)]


def test_an_edit_that_does_not_fit_is_refused_at_once_and_leaves_the_request_open(refund, ran, journal):
    agent = coder("final_answer(refund(1, 9000))", tools=[refund], journal=journal, approver="defer")
    [request] = agent.run("Go.", run_id="r", return_full_result=True).approvals
    for edit in ({"order": 1, "amount": "five"}, {"order": 1}, {"order": 1, "amount": 5, "more": 1}, "code"):
        with pytest.raises((AgentError, ValueError), match="still open"):
            journal.decide("r", request, Decision.edit(edit))
    assert journal.approvals("r") == [request]
    journal.decide("r", request, Decision.edit({"order": 1, "amount": 5}))
    assert (agent.resume("r"), ran) == ("refunded 5", [(1, 5)])


def test_an_edit_that_only_the_tools_own_types_refuse_opens_the_request_again(journal, ran):
    @tool(needs_approval=True)
    def book(key: uuid.UUID) -> None:
        """Books."""
        ran.append(key.int)

    agent = coder(f"final_answer([book('{uuid.UUID(int=1)}')])", tools=[book], journal=journal, approver="defer")
    [request] = agent.run("Go.", run_id="r", return_full_result=True).approvals
    journal.decide("r", request, Decision.edit({"key": "none"}))
    [again] = agent.resume("r", return_full_result=True).approvals
    assert again.id == request.id and "UUID" in again.problem and journal.approvals("r") == [again]
    journal.decide("r", again, True)
    agent.resume("r")
    assert ran == [1]


def test_an_approver_that_keeps_to_a_bad_edit_is_not_asked_for_ever(refund, ran):
    asked = []
    agent = coder("refund(1, 5)", "final_answer(0)", tools=[refund], approver=recording(asked, Decision.edit({})))
    agent.run("Go.")
    assert (len(asked), ran) == (2, [])
    assert "the edit was refused" in agent.model.seen()


def test_an_object_that_changes_while_the_user_thinks_is_shown_again(ran):
    order, asked = Order(1, 5.0), []

    @tool
    def fetch() -> Order:
        """Gives the order."""
        return order

    @tool(needs_approval=True)
    def pay(order: Order) -> None:
        """Pays an order."""
        ran.append(order.total)

    def approver(approval):
        asked.append(approval)
        order.total = 9000.0
        return len(asked) == 1

    coder("pay(fetch())", "final_answer(0)", tools=[fetch, pay], approver=approver).run("Go.")
    assert [approval.input["order"]["total"] for approval in asked] == [5.0, 9000.0]
    assert asked[0].id != asked[1].id and "changed" in asked[1].problem
    assert ran == []


class Invoice(pydantic.BaseModel):
    cents: int = pydantic.Field(alias="euros")
    key: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)
    link: pydantic.HttpUrl = pydantic.HttpUrl("https://shop.example/7")


class Account:
    def __init__(self, number):
        self.number = f"DE{number}"


@pytest.mark.parametrize(
    ("hint", "source"),
    [
        (object, "str(uuid.uuid4())"),
        (object, "{'at': time.time_ns(), 'tags': {'a', 'b', 'c'}}"),
        (object, "stamp(time.time_ns())"),
        (object, "objects()[0]"),
        (Order, "objects()[0]"),
        (list[Order], "objects()[:1]"),
        (Account, "objects()[1]"),
        (Invoice, "objects()[2]"),
        (Invoice, "{'euros': 5}"),
        (Site, "objects()[3]"),
    ],
)
def test_an_approved_call_runs_once_with_what_was_shown_whatever_that_was_made_from(hint, source, journal, ran):
    @tool
    def objects() -> list:
        """Gives objects that stay on the host."""
        return [Order(7), Account(7), Invoice(euros=5), Site.LIVE]

    @tool
    def stamp(at: int) -> str:
        """Has an effect."""
        ran.append("stamp")
        return f"stamp {at}"

    def pay(value):
        """Pays."""
        ran.append(value)
        return "paid"

    pay.__annotations__ = {"value": hint}
    tools = [objects, stamp, tool(pay, needs_approval=True)]
    program = f"import time, uuid\nfinal_answer(pay({source}))"
    answer, [asked] = finish(lambda: coder(program, tools=tools, journal=journal, approver="defer"), journal)
    *stamps, got = ran
    assert answer == "paid" and len(stamps) == source.count("stamp")
    assert isinstance(got, getattr(hint, "__origin__", hint))

    def plain(value):
        if isinstance(value, Invoice):
            return value.model_dump(mode="json", by_alias=True)
        return sorted(value) if isinstance(value, set) else value.value if isinstance(value, Site) else vars(value)

    assert json.loads(json.dumps(got, default=plain)) == asked.input["value"]


def test_each_call_of_a_loop_runs_once_though_its_key_is_new_at_every_resume(refund, ran, journal):
    program = "import uuid\nfinal_answer([refund(order, 5, uuid.uuid4().hex) for order in range(3)])"
    answer, asked = finish(lambda: coder(program, tools=[refund], journal=journal, approver="defer"), journal)
    assert answer == ["refunded 5"] * 3
    assert ran == [(order, 5, approval.input["key"]) for order, approval in enumerate(asked)]


def test_an_answer_may_not_report_an_argument_that_the_tool_never_got(refund, ran, journal):
    steps = [
        "import uuid\nkey = uuid.uuid4().hex\nrefund(1, 5, key)\nfinal_answer(f'Used {key}.')",
        "final_answer('later')",
    ]
    model = Scripted(*map(code, steps))
    options = {"journal": journal, "approver": "defer", "verbosity_level": -1}
    answer, [asked] = finish(lambda: CodeAgent([refund], model, **options), journal)
    assert (answer, ran) == ("later", [(1, 5, asked.input["key"])])
    assert "which no tool was given" in model.seen() and asked.input["key"] in model.seen()
    assert any(event["type"] == "warning" for event in journal.events("r"))


def test_an_approved_call_runs_though_the_code_goes_another_way_the_second_time(refund, ran, journal, tmp_path):
    flag = tmp_path / "flag"
    flag.touch()
    steps = [f"import os\nif os.path.exists({str(flag)!r}): refund(1, 5)", "final_answer(0)"]
    agent = coder(*steps, tools=[refund], journal=journal, approver="defer", executor_kwargs={"read": [str(tmp_path)]})
    [request] = agent.run("Go.", run_id="r", return_full_result=True).approvals
    flag.unlink()
    agent.cleanup()
    journal.decide("r", request, True)
    agent.resume("r")
    assert ran == [(1, 5)]
    assert "which returned refunded 5" in agent.model.seen()


def test_the_record_says_who_decided_and_when(refund, journal):
    before = time.time()
    approver = recording([], Decision.approve().by("ada"), True, Decision.defer())
    agent = coder(
        "for order in range(4): refund(order, 5)", "final_answer(0)", tools=[refund], journal=journal, approver=approver
    )
    journal.decide("r", agent.run("Go.", run_id="r", return_full_result=True).approvals[0], True)
    journal.decide("r", agent.resume("r", return_full_result=True).approvals[0], Decision.reject("no").by("grace"))
    decided = [event for event in journal.events("r") if event["type"] == "approval_decided"]
    assert [event["by"] for event in decided] == ["ada", "the approver", getpass.getuser(), "grace"]
    assert all(before <= event["time"] <= time.time() for event in decided)


@pytest.mark.parametrize("has_journal", [False, True])
def test_approving_for_the_run_covers_that_tool_of_that_agent_until_the_run_ends(has_journal, refund, ran, journal):
    asked, loop = [], "final_answer([refund(order, 5) for order in range(40)])"
    clerk = coder("final_answer(refund(99, 5))", tools=[refund], name="clerk", description="Refunds.")
    options = {"approver": recording(asked, Decision.approve_for_run()), "journal": journal if has_journal else None}
    agent = coder(loop, loop, "final_answer(clerk('Go.'))", loop, tools=[refund], managed_agents=[clerk], **options)
    counts = []
    for reset in (True, False, False, True):
        agent.run("Go.", reset=reset)
        counts.append(len(asked))
    assert (counts, len(ran)) == ([1, 1, 2, 3], 121)


def test_approving_for_the_run_in_the_journal_settles_all_that_waits_and_holds_in_another_process(journal, tmp_path):
    program = """
        from scripted import call, caller
        from smolith import Journal, tool

        @tool(needs_approval=True)
        def refund(order: int) -> None:
            '''Refunds.'''
            print(order)

        replies = [call("refund", order=3), call("final_answer", answer=0)]
        first = [call("refund", order=1) + call("refund", order=2)] if sys.argv[2] == "run" else []
        options = {"journal": Journal(sys.argv[1]), "approver": "defer", "max_tool_threads": 1}
        agent = caller(*first, *replies, tools=[refund], **options)
        agent.run("Go.", run_id="r", return_full_result=True) if first else agent.resume("r")
    """
    assert run_program(program, tmp_path / "runs.db", "run").stdout == ""
    journal.decide("r", journal.approvals("r")[0], Decision.approve_for_run())
    assert journal.approvals("r") == []
    assert sorted(run_program(program, tmp_path / "runs.db", "resume").stdout.split()) == ["1", "2", "3"]


@pytest.mark.parametrize("is_async", [False, True])
def test_approving_for_the_run_settles_the_calls_that_wait_beside_it(is_async, refund, ran):
    asked, reply = [], [each for order in range(40) for each in call("refund", order=order, amount=5)]

    async def answers_once(approval):
        asked.append(approval)
        return Decision.approve_for_run() if len(asked) == 1 else await asyncio.Event().wait()

    approver = answers_once if is_async else recording(asked, Decision.approve_for_run(), False)
    agent = caller(reply, ANSWER, tools=[refund], approver=approver)
    asyncio.run(agent.arun("Go.")) if is_async else agent.run("Go.")
    assert len(ran) == 40 and (is_async or len(asked) == 1)


def test_a_request_is_withdrawn_when_a_limit_stops_its_step(journal, refund, ran):
    async def never(approval):
        await asyncio.Event().wait()

    spin = "import threading\nthreading.Thread(target=refund, args=(1, 5)).start()\nwhile True: pass"
    options = {"journal": journal, "approver": never, "executor_kwargs": {"timeout_seconds": 1}}
    events = []
    agent = coder(spin, "final_answer(0)", tools=[refund], **options)
    assert asyncio.run(agent.arun("go", on_event=events.append)) == 0
    [decided] = [event for event in events if event["type"] == "approval_decided"]
    assert (decided["by"], decided["decision"], ran) == ("nobody", {"reject": "its step was stopped"}, [])


class Payment(pydantic.BaseModel):
    cents: int
    memo: str = ""
    pin: pydantic.SecretStr = pydantic.SecretStr("none")

    @pydantic.field_validator("cents")
    @classmethod
    def from_euros(cls, euros):
        return euros * 100


@pytest.fixture
def pay(ran):
    @tool(needs_approval=True)
    def pay(payments: list[Payment]) -> int:
        """Pays."""
        ran.extend((each.cents, each.memo, each.pin.get_secret_value()) for each in payments)
        return 0

    return pay


def test_an_edit_of_one_field_neither_validates_the_others_twice_nor_loses_what_was_not_shown(pay, ran):
    def approver(approval):
        first, second = approval.input["payments"]
        return Decision.edit({"payments": [{**first, "memo": "a"}, {**second, "memo": "b"}]})

    coder("final_answer(pay([{'cents': 5, 'pin': '77'}, {'cents': 6}]))", tools=[pay], approver=approver).run("Go.")
    assert ran == [(500, "a", "77"), (600, "b", "none")]


def test_an_edit_that_removes_an_item_leaves_the_others_as_they_were(pay, ran):
    program = "final_answer(pay([{'cents': 5, 'pin': '1'}, {'cents': 6, 'pin': '2'}]))"
    coder(program, tools=[pay], approver=lambda asked: Decision.edit({"payments": asked.input["payments"][1:]})).run(
        "Go."
    )
    assert ran == [(600, "", "2")]


@pytest.mark.parametrize(("typed", "cents"), [({"cents": 300}, 30000), ({"cents": 500, "mmeo": "a"}, 500)])
def test_what_a_tool_makes_of_an_edit_is_shown_before_it_runs(typed, cents, pay, ran, journal):
    def agent():
        return coder("final_answer(pay([{'cents': 5}]))", tools=[pay], journal=journal, approver="defer")

    [request] = agent().run("Go.", run_id="r", return_full_result=True).approvals
    journal.decide("r", request, Decision.edit({"payments": [typed]}))
    [again] = agent().resume("r", return_full_result=True).approvals
    assert again.id != request.id and f"cents={cents}," in again.text and "than was typed" in again.problem
    assert ran == []
    journal.decide("r", again, True)
    assert (agent().resume("r"), ran) == (0, [(cents, "", "none")])


def test_an_edit_may_hold_the_types_that_the_tool_takes_and_is_asked_about_once(ran):
    @tool(needs_approval=True)
    def book(
        amount: Decimal, fee: Decimal, order: int, site: Site, at: datetime, key: uuid.UUID, tags: set[int]
    ) -> int:
        """Books."""
        ran.append([amount, fee, order, site, at, key, tags])
        return 0

    at, key = datetime(2030, 1, 1, tzinfo=timezone.utc), uuid.UUID(int=255)
    edit = {"amount": Decimal("0.1234567890123456789"), "fee": 4, "order": ORDER, "site": Site.TEST}
    edit |= {"at": "2030-01-01T00:00:00Z", "key": str(key).upper(), "tags": [2, 1]}
    asked, program = [], f"final_answer(book(1, 1, 1, 'live', '2020-01-01', '{uuid.UUID(int=1)}', []))"
    coder(program, tools=[book], approver=recording(asked, Decision.edit(edit))).run("Go.")
    assert (len(asked), ran) == (1, [[edit["amount"], 4, ORDER, Site.TEST, at, key, {1, 2}]])
    for value, remedy in [(float("nan"), "finite number"), (Order(1), "plain data")]:
        with pytest.raises((TypeError, ValueError), match=remedy):
            Decision.edit({"amount": [value]})


def test_a_typed_edit_that_would_lose_digits_is_refused(refund, ran, monkeypatch, capsys):
    long = "1234567890.123456789012"
    kept = {"order": 1, "amount": 0.1 + 0.2, "key": ["\\", f'" {long}', True, 1e300]}
    typed = iter(["e", f'{{"order": 1, "amount": {long}}}', "e", json.dumps(kept)])
    monkeypatch.setattr("builtins.input", lambda _="": next(typed))
    coder("final_answer(refund(1, 5))", tools=[refund], approver="terminal").run("Go.")
    assert f"would lose digits of {long}" in capsys.readouterr().err
    assert ran == [tuple(kept.values())]


def test_keys_pressed_before_a_request_is_shown_do_not_answer_it(refund, ran, monkeypatch):
    keyboard, terminal = pytest.importorskip("pty").openpty()
    answers = iter([b"y\ny\n", b"Too much.\n"])

    def read(_):
        os.write(keyboard, next(answers))
        return os.read(terminal, 100).decode()

    with open(terminal) as stdin, open(keyboard):
        monkeypatch.setattr("sys.stdin", stdin)
        monkeypatch.setattr("builtins.input", read)
        coder("refund(1, 5)\nrefund(2, 9000)", "final_answer(0)", tools=[refund], approver="terminal").run("Go.")
    assert ran == [(1, 5)]


def test_a_rule_that_fails_says_why(refund, ran):
    refund.needs_approval = lambda amount: amount > 100
    with pytest.warns(UserWarning, match="rule of refund failed.*'order'"):
        coder("refund(1, 5)", "final_answer(0)", tools=[refund], approver=lambda _: False).run("Go.")
    assert ran == []
