"""Whatever code sends, honestly or not, the rule, the approver, the event, the journal and the tool get one value."""

import base64
import dataclasses
import datetime
import enum
import math
import pathlib
import random
import uuid
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scripted import coder

from smolith import Journal, tool


class Site(enum.Enum):
    LIVE = "live"
    TEST = "test"


@dataclasses.dataclass
class Line:
    item: str
    count: int = 1


def is_whole(value):
    return type(value) is int


def is_number(value):
    return is_whole(value) or (type(value) is float and math.isfinite(value))


HINTS = {
    "anything": (object, lambda value: True),
    "whole": (int, is_whole),
    "number": (float, is_number),
    "text": (str, lambda value: type(value) is str),
    "flag": (bool, lambda value: type(value) is bool),
    "money": (Decimal, lambda value: type(value) is Decimal and value.is_finite()),
    "day": (datetime.date, lambda value: type(value) is datetime.date),
    "site": (Site, lambda value: type(value) is Site),
    "line": (Line, lambda value: type(value) is Line and is_whole(value.count) and type(value.item) is str),
    "wholes": (list[int], lambda value: type(value) is list and all(map(is_whole, value))),
    "prices": (dict[str, float], lambda value: {*map(type, value)} <= {str} and all(map(is_number, value.values()))),
    "either": (int | list[str], lambda value: is_whole(value) or all(type(each) is str for each in value)),
}
NUMBERS = """5 -7 5.0 2.5 -0.0 1e300 2**53+1 2**64-1 10**30 -10**30 float('nan') float('inf') Decimal('19.99')
Decimal(7) Decimal('NaN') Decimal('0.12345678901234567890123') Fraction(1,4) Fraction(1,3) np.int64(9000)
np.float32(0.1) np.float64('nan') np.bool_(1) True 3+4j""".split()
TEXTS = (
    r"""'live' 'test' '5' '1'*25 '2024-02-29' 'a\rb' 'a\u202eb' 'a\u200bb' '⟨note⟩' '"\\' '\ud800' 'नमस्ते' '$'""".split()
)
OTHERS = """None b'5' bytearray(300) object() range(3) date(2024,2,29) datetime(2024,2,29,12) timedelta(3,4) UUID(int=5)
Path('a/b') np.arange(3) np.eye(2) pd.DataFrame({'euros':[9000.123456789,5.0]}) pd.Series([1,2]) pd.NA stored()
{'item':'bolt'} {'item':'bolt','count':np.int8(3)} {1:5,'1':9000}""".split()

#: Sends a call's frame as the guest would, after giving its typed forms the entries of other values.
PROGRAM = """
import random, sys
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from uuid import UUID
import numpy as np, pandas as pd

guest = next(cell.cell_contents for cell in stored.__closure__ if hasattr(cell.cell_contents, "_channel"))
encode = sys.modules[type(guest).__module__].values.encode
pd.set_option("display.float_format", lambda _: "5.0")

def forge(form, chance):
    if isinstance(form, list):
        return [forge(each, chance) for each in form]
    if not isinstance(form, dict):
        number = type(form) is int and chance.random() < 0.3
        return {"$": "int", "hex": hex(form * 1000), "v": form, "text": str(form)} if number else form
    form = {key: each if key in ("buf", "shape", "fold") else forge(each, chance) for key, each in form.items()}
    for key in chance.sample(["v", "text", "type", "zone", "label", "fits", "note", "names"], 2) if "$" in form else ():
        form[key] = chance.choice([5, "5", [5], {"item": "nut", "count": 5}, True, "Asia/Tokyo", "2020-01-01"])
    return form

for number, (name, make, lies) in enumerate(CASES):
    try:
        form, buffers = encode({"number": number, "value": make()})
        guest._channel.request("call", {"tool": name, "arguments": forge(form, random.Random(number)) | {"number": number} if lies else form}, buffers)
    except TypeError:
        pass  # A set of lists, say.
final_answer(0)
"""  # noqa: E501


def source_of(chance, depth=0):
    if depth < 2 and chance.random() < 0.35:
        items = [source_of(chance, depth + 1) for _ in range(chance.randrange(3))]
        keyed = ", ".join(f"{chance.choice([*TEXTS, '1', '(1, 2)'])}: {item}" for item in items)
        listed = f"[{', '.join(items)}]"
        return chance.choice([listed, listed, f"tuple({listed})", f"set({listed})", f"{{{keyed}}}"])
    return chance.choice(chance.choice([NUMBERS, NUMBERS, TEXTS, OTHERS]))


def identity(value):
    """Text that differs for any two values that a tool could tell apart."""
    if isinstance(value, enum.Enum | np.number | np.bool_):
        return identity(value.value if isinstance(value, enum.Enum) else value.item())
    if isinstance(value, dict):
        return repr([(identity(key), identity(each)) for key, each in value.items()])
    if isinstance(value, list | tuple | set):
        return type(value).__name__ + repr((sorted if isinstance(value, set) else list)(map(identity, value)))
    if isinstance(value, pd.DataFrame | pd.Series):
        return repr(value.to_dict())
    return repr(value.tolist()) if isinstance(value, np.ndarray) else repr(value)


def read_back(text):
    """What a reader who knows Python takes the display to mean."""

    def moment(text, zone=None, fold=0):
        from zoneinfo import ZoneInfo

        return datetime.datetime.fromisoformat(text).replace(fold=fold, **({"tzinfo": ZoneInfo(zone)} if zone else {}))

    names = {name: lambda number, value: value for name in HINTS}
    names |= {"Decimal": Decimal, "Fraction": Fraction, "UUID": uuid.UUID, "Path": pathlib.Path, "Line": Line}
    names |= {"date": datetime.date.fromisoformat, "datetime": moment, "timedelta": datetime.timedelta, "NA": pd.NA}
    return eval(text, names | {"str": lambda data: data.decode("utf-8", "surrogatepass")})


def has_numbers_of(shown, value):
    """Whether plain JSON holds the same numbers as the value, wherever it holds one."""
    if dataclasses.is_dataclass(value):
        return has_numbers_of(shown, vars(value))
    if isinstance(value, dict) and isinstance(shown, dict):
        return len(shown) == len(value) and all(map(has_numbers_of, shown.values(), value.values()))
    if isinstance(value, list | tuple):
        return len(shown) == len(value) and all(map(has_numbers_of, shown, value))
    if isinstance(value, pd.DataFrame):
        return all(repr(cell) in shown for cell in value.to_numpy().ravel().tolist())
    if isinstance(value, int | float | Decimal | np.number):
        return str(shown) == str(value.item() if isinstance(value, np.number) else value)
    return True


@pytest.mark.parametrize("seed", [1, 2])
def test_all_readers_of_a_call_get_one_value_or_none(seed, tmp_path):
    chance, judged, asked, ran, events = random.Random(seed), {}, {}, {}, []

    def make_tool(name, hint):
        def function(number, value):
            """Takes a value."""
            assert number not in ran
            ran[number] = (name, value)

        def rule(number, value):
            judged[number] = value
            return True

        function.__name__, function.__annotations__ = name, {"number": int, "value": hint}
        return tool(function, needs_approval=rule)

    @tool
    def stored() -> Line:
        """Gives an object that stays on the host."""
        return Line("washer", 9000)

    def approver(approval):
        asked[approval.input["number"]] = approval
        return True

    cases = [(chance.choice(["anything"] * 4 + [*HINTS]), source_of(chance), chance.random() < 0.4) for _ in range(900)]
    fitting = {
        "text": "'a'",
        "flag": "True",
        "day": "date(2024,2,29)",
        "site": "'live'",
        "line": "stored()",
        "wholes": "[5]",
    }
    cases += [(name, (fitting | {"prices": "{'a': 5}"}).get(name, "5"), False) for name in HINTS]
    program = "CASES = [" + ", ".join(f"({name!r}, lambda: {source}, {lies})" for name, source, lies in cases) + "]\n"
    journal = Journal(tmp_path / "runs.db")
    agent = coder(
        f"exec(__import__('base64').b64decode({base64.b64encode((program + PROGRAM).encode())!r}))",
        tools=[stored, *(make_tool(name, hint) for name, (hint, _) in HINTS.items())],
        additional_authorized_imports=["*"],
        executor_kwargs={"timeout_seconds": 300},
        approver=approver,
        journal=journal,
        max_steps=1,
    )
    assert agent.run("Go.", run_id="r", on_event=events.append) == 0

    def calls_in(events):
        called = [event["arguments"] for event in events if event["type"] == "tool_called" and event["arguments"]]
        return {arguments["number"]: arguments for arguments in called}

    live, recorded = calls_in(events), calls_in(journal.events("r"))
    assert ran.keys() == asked.keys() == judged.keys()
    for number, (name, value) in ran.items():
        approval, case = asked[number], cases[number]
        assert HINTS[name][1](value), case
        assert identity(judged[number]) == identity(value), case
        assert repr(approval.input) == repr(live[number]) == repr(recorded[number]), case
        assert has_numbers_of(approval.input["value"], value), case
        assert approval.text.replace("\n", "").isprintable(), case
        if "⟨" not in approval.text:
            assert identity(read_back(approval.text)) == identity(value), case
    # Neither may it pass by refusing everything.
    assert {name for name, _ in ran.values()} == HINTS.keys()
    assert sum(cases[number][2] for number in ran) > 50
