"""The value codec, as the host and the guest each use it."""

import dataclasses
import datetime as dt
import enum
import json
import math
import random
import sys
import uuid
from collections import namedtuple
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[2] / "crates/smolith-exec/guest"))
from _smolith_guest import values


def wire(encoded, buffers):
    text = json.dumps(encoded, allow_nan=False, ensure_ascii=False).encode()
    return json.loads(text), [bytes(buffer) for buffer in buffers]


def to_guest(value, objects):
    return values.decode(*wire(*values.encode(value, objects)))


def to_host(value, objects):
    return values.decode(*wire(*values.encode(value)), objects)


def there_and_back(value):
    objects = values.Objects()
    return to_host(to_guest(value, objects), objects)


PLAIN = [
    *(None, True, 0, -(2**63) - 1, 7**99, 1.0, math.inf, 2 + 3j, "é\0", "\ud800", b"\xff", bytearray(b"a")),
    *([1, (2, {3})], frozenset({(1, 2)}), {"$": 1}, {(1, 2): "a", None: b""}, {"\udc80": 1}, range(1, 9, 2)),
    *(dt.date(2020, 1, 2), dt.time(1, 2, 3, 4), dt.timedelta(-1, 5, 7), Decimal("1.10"), Fraction(1, 3)),
    dt.datetime(2021, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
    *(dt.datetime(2020, 1, 1, tzinfo=dt.timezone.utc), Path("a/b"), uuid.UUID(int=5)),
    *(np.int32(4), np.float64(0.5), np.bool_(True), np.datetime64("2020-01-02"), np.complex64(1j)),
    *(pd.Timestamp("2020-01-01 00:00:00.000000001", tz="Asia/Tokyo"), pd.Timedelta(5), pd.Period("2020-03")),
    *(pd.Timestamp("2020-01-01"), pd.Interval(1, 2), values.Media(b"RIFF", "audio/wav")),
]


@pytest.mark.parametrize("value", PLAIN, ids=ascii)
def test_a_value_keeps_its_type(value):
    back = there_and_back(value)
    assert (type(back), back, repr(back)) == (type(value), value, repr(value))


def test_values_that_are_not_equal_to_themselves_or_too_long_to_print():
    assert math.isnan(there_and_back(math.nan))
    assert there_and_back([pd.NA, pd.NaT])[0] is pd.NA
    assert there_and_back(10**5000) == 10**5000


ARRAYS = [
    *(np.arange(6).reshape(2, 3), np.arange(6.0).reshape(2, 3).T, np.arange(10)[::3], np.array(3), np.empty((0, 2))),
    *(np.array(["a", "bc"]), np.array([1, "a", None, (1, 2)], object), np.array(["a\0b", "c"], object)),
    *(np.array([(1, 2.5)], [("a", "i4"), ("b", "f8")]), np.array(["2020-01-01"], "M8[s]"), np.array([], object)),
]


@pytest.mark.parametrize("array", ARRAYS, ids=ascii)
def test_an_array_keeps_shape_and_dtype_and_is_writable(array):
    back = there_and_back(array)
    np.testing.assert_array_equal(back, array, strict=True)
    assert back.flags.writeable


def mixed_frame():
    days = pd.date_range("2024-03-30", periods=3, tz="Europe/Paris", name="day")
    columns = {
        "n": [1, 2, 3],
        "text": ["a", None, "é"],
        "string": pd.array(["a", None, ""], "string"),
        "objects": np.array(["a", 1, Decimal(2)], object),
        "only_text": pd.Series(["a", "b", "c"], days, object),
        "size": pd.Categorical(["s", None, "l"], ["s", "m", "l"], ordered=True),
        "when": days.tz_convert("UTC"),
        "naive": days.tz_localize(None),
        "gap": pd.to_timedelta([1, 2, None], "s"),
        "maybe": pd.array([1, None, 3], "Int8"),
        "flag": pd.array([True, None, False]),
        "month": pd.period_range("2020-01", periods=3, freq="M"),
        "bin": pd.cut([1, 5, 9], 2),
        "sparse": pd.arrays.SparseArray([0, 0, 1]),
    }
    return pd.DataFrame(columns, days)


FRAMES = [
    mixed_frame(),
    mixed_frame().iloc[:0],
    mixed_frame().groupby(["size", "n"], observed=True).agg({"maybe": ["sum", "max"]}),
    pd.DataFrame(),
    pd.DataFrame(np.eye(3), columns=["a", "a", "b"], index=[5, 5, 1]),
    pd.DataFrame([[1, "x"], [2, "y"]], columns=["a", "a"], index=[5, 5]),
]


@pytest.mark.parametrize("frame", FRAMES)
def test_a_frame_and_its_series_come_back_exactly(frame):
    pd.testing.assert_frame_equal(there_and_back(frame), frame, check_exact=True)
    for _, series in frame.items():
        pd.testing.assert_series_equal(there_and_back(series), series)


def test_a_large_frame_is_described_briefly():
    text = values.encode(pd.DataFrame({"price": np.arange(100_000.0), "city": "Oslo"}))[0]["text"]
    assert "100000 rows" in text and "price (float64)" in text and "Oslo" in text
    assert len(text) < 400


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "CMYK", "F"])
def test_an_image_keeps_its_pixels(mode):
    image = Image.linear_gradient("L").convert(mode)
    back = there_and_back(image)
    assert (back.mode, back.size, back.tobytes()) == (mode, image.size, image.tobytes())


@dataclasses.dataclass
class Account:
    __smolith_methods__ = ("greet",)
    owner: str
    friend: object = None
    _token: str = "hunter2"

    def greet(self, word):
        return f"{word}, {self.owner}"

    def close(self):
        raise AssertionError("not exposed")


def test_a_host_object_is_a_read_only_record_and_then_itself_again():
    objects, account = values.Objects(), Account("Ada")
    account.friend = account
    assert "hunter2" not in json.dumps(values.encode(account, objects)[0])
    record = to_guest(account, objects)
    assert (record.owner, record["owner"], record.friend) == ("Ada", "Ada", record)
    with pytest.raises(AttributeError, match="read-only"):
        record.owner = "Eve"
    with pytest.raises(AttributeError, match=r"owner, friend, greet\(\)"):
        record.close()
    assert to_host([record], objects)[0] is account


def test_only_exposed_methods_run():
    objects, account = values.Objects(), Account("Ada")
    to_guest(account, objects)
    assert objects.call(account, "greet", ["Hi"], {}) == "Hi, Ada"
    for target, method in [(account, "close"), (account, "__init__"), (Path("x"), "unlink")]:
        with pytest.raises(AttributeError, match="does not expose"):
            objects.call(target, method, [], {})


def test_named_tuples_and_enums_of_the_host_come_back_as_themselves():
    point, colour = namedtuple("Point", "x y")(1, 2), enum.Enum("Colour", "RED").RED
    assert to_guest(point, values.Objects()).y == 2
    assert there_and_back(point) is point
    assert there_and_back(colour) is colour


def test_a_guest_object_arrives_as_its_fields_or_repr():
    assert to_host(Account("Ada"), values.Objects()) == {"owner": "Ada", "friend": None}
    assert to_host(len, values.Objects()) == "<built-in function len>"


def test_a_value_that_contains_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="contains itself"):
        values.encode(loop)


@pytest.mark.parametrize(
    "forged",
    [
        {"$": "record", "ref": "0" * 32, "type": "Account", "v": {}},
        {"$": "tuple", "ref": "0" * 32, "names": [], "type": "T", "v": []},
        {"$": "ndarray", "dtype": "O", "shape": [1], "buf": 0},
        {"$": "ndarray", "dtype": [{"$": "tuple", "v": ["a", "O"]}], "shape": [1], "buf": 0},
        {"$": "ndarray", "dtype": "<f8", "shape": [10**9], "buf": 0},
        {"$": "numpy", "dtype": "V8", "v": 10**12},
        {"$": "fraction", "parts": ["1e999999999"]},
        {"$": "datetime", "v": "2020-01-01T00:00:00", "zone": "../../x"},
        [{"$": "bytes", "buf": 0}, {"$": "bytes", "buf": 0}],
        {"$": "pickle", "buf": 0},
        {"$": ["unhashable"]},
    ],
)
def test_a_forged_value_is_refused(forged):
    with pytest.raises(ValueError, match="cannot cross"):
        values.decode(forged, [b"\x41" * 8], values.Objects())


@pytest.mark.filterwarnings("ignore")
def test_a_mangled_value_is_read_or_refused_but_never_crashes():
    rng = random.Random(1)
    samples = [wire(*values.encode(value)) for value in [*PLAIN, *ARRAYS, *FRAMES * 8]]

    def mangle(node):
        if rng.random() < 0.03:
            return rng.choice([None, -1, 3, 2**40, "O", "", [], {}, [[1]], rng.choice(samples)[0]])
        if isinstance(node, dict):
            return {key: mangle(item) for key, item in node.items()}
        return [mangle(item) for item in node] if isinstance(node, list) else node

    refused = 0
    for encoded, buffers in rng.choices(samples, k=1500):
        try:
            values.decode(mangle(encoded), buffers, values.Objects())
        except ValueError:
            refused += 1
    assert 100 < refused < 1400
