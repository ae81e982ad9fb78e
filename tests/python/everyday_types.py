"""Values that tools really return, each with what code can do with it and what a tool-calling model reads of it."""

import array
import collections
import csv
import dataclasses
import datetime as dt
import enum
import io
import ipaddress
import itertools
import os
import re
import sqlite3
import threading
import time
import types
import uuid
from collections import abc
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlparse
from xml.etree import ElementTree
from zoneinfo import ZoneInfo

import attrs
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pydantic
import sqlalchemy as sa
from sqlalchemy import orm

SECRET = "hunter2"


class Status(enum.Enum):
    OPEN = "open"
    ODD = (1, 2)


class Page(list):
    def __init__(self):
        super().__init__(["walnut"])
        self.next_page = 2


class Level(enum.IntEnum):
    HIGH = 31


class Access(enum.Flag):
    READ = 16
    WRITE = 32


@dataclasses.dataclass
class Order:
    id: int
    items: list[str]
    status: Status = Status.OPEN
    _token: str = SECRET


@dataclasses.dataclass(frozen=True, slots=True)
class Place:
    name: str
    area: int


class Pair(NamedTuple):
    left: str
    right: int


class Line(pydantic.BaseModel):
    unit_price: int = pydantic.Field(alias="unitPrice")
    count: int = 4
    day: dt.date = dt.date(2024, 5, 6)
    cost: str = pydantic.Field(SECRET, exclude=True)
    key: pydantic.SecretStr = pydantic.SecretStr(SECRET)
    _note: str = pydantic.PrivateAttr(SECRET)

    @pydantic.computed_field
    @property
    def amount(self) -> int:
        return self.unit_price * self.count


class Open(pydantic.BaseModel, extra="allow"):
    site: pydantic.HttpUrl


@pydantic.dataclasses.dataclass
class Tag:
    word: str
    hidden: str = pydantic.Field(SECRET, exclude=True)


@attrs.define
class Tree:
    kind: str
    age: int
    _plot: str = SECRET


@attrs.frozen(slots=False)
class Grove:
    trees: tuple[Tree, ...]


class Summary:
    def __init__(self, text):
        self._text = text

    def __str__(self):
        return self._text


class Holder:
    def __init__(self, inner):
        self.label, self.inner = "walnut", inner


class Gauge:
    def __init__(self):
        self.label, self._level = "walnut", 3

    @property
    def level(self):
        return self._level


class Shelf(abc.Sequence):
    def __len__(self):
        return 2

    def __getitem__(self, at):
        return ["pecan", "walnut"][at]


class Bag:
    def __len__(self):
        return 1

    def __iter__(self):
        yield "walnut"


class Feed:
    def __iter__(self):
        yield "walnut"


class Lookup:
    def __len__(self):
        return 1

    def __getitem__(self, key):
        return "walnut"

    def keys(self):
        return ["nut"]


class Base(orm.DeclarativeBase):
    pass


class Nut(Base):
    __tablename__ = "nuts"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    name: orm.Mapped[str]


_sessions = []


def session():
    engine = sa.create_engine("sqlite://", poolclass=sa.StaticPool, connect_args={"check_same_thread": False})
    Base.metadata.create_all(engine)
    _sessions.append(opened := orm.Session(engine))
    opened.add(Nut(id=7, name="walnut"))
    opened.commit()
    return opened


def committed_nut():
    opened = session()
    nut = opened.get(Nut, 7)
    opened.commit()
    return nut


def detached_nut():
    nut = committed_nut()
    orm.object_session(nut).close()
    return nut


def cursor(factory=sqlite3.Row):
    database = sqlite3.connect(":memory:")
    database.row_factory = factory
    return database.execute("select 7 as id, 'walnut' as item, 8 as id")


async def stream():
    yield "pecan"
    yield "walnut"


NUTS = {"n": list(range(50)), "nut": ["pecan"] * 25 + ["walnut"] + ["pecan"] * 24}
COUNTED = sa.select(Nut.name, sa.literal_column("count(*)"))


class Case(NamedTuple):
    make: abc.Callable[[], object]
    #: True of the value `x` in the code.
    holds: str
    #: In what a tool-calling model reads.
    reads: str = "walnut"
    #: In the warning, if there is to be one.
    warns: str | None = None
    #: Whether it arrives the same way in `additional_args`. If not, it arrives empty there, with a warning.
    is_variable: bool = True


def used_up(make, holds, reads="walnut"):
    return Case(make, holds, reads, is_variable=False)


CASES = {
    "big int": Case(lambda: [7**40], "x == [7**40]", f"[{7**40}]"),
    "nan": Case(lambda: float("nan"), "x != x", "nan"),
    "complex": Case(lambda: 2 + 3j, "x.imag == 3", "2+3j"),
    "bytes": Case(lambda: b"pecan " * 50 + b"walnut", "x.endswith(b'walnut')"),
    "bytearray": Case(lambda: bytearray(b"walnut"), "x == b'walnut'"),
    "tuple": Case(lambda: ("walnut", 1), "x == ('walnut', 1)"),
    "set": Case(lambda: {"walnut"}, "x == {'walnut'}"),
    "range": Case(lambda: range(3, 9), "sum(x) == 33", "range(3, 9)"),
    "dict keys": Case(lambda: {"walnut": 1}.keys(), "x == ['walnut']"),
    "Counter": Case(lambda: collections.Counter(["walnut"]), "x['walnut'] == 1"),
    "defaultdict": Case(lambda: collections.defaultdict(list, walnut=[1]), "x == {'walnut': [1]}"),
    "ChainMap": Case(lambda: collections.ChainMap({"a": "walnut"}, {"b": 2}), "x['b'] == 2"),
    "mapping proxy": Case(lambda: types.MappingProxyType({"a": "walnut"}), "x == {'a': 'walnut'}"),
    "deque": Case(lambda: collections.deque(["walnut"]), "x[0] == 'walnut'"),
    "UserList": Case(lambda: collections.UserList(["walnut"]), "x == ['walnut']"),
    "UserString": Case(lambda: collections.UserString("walnut"), "x.upper() == 'WALNUT'"),
    "array": Case(lambda: array.array("i", [31, 32]), "sum(x) == 63", "[31,32]"),
    "own Sequence": Case(Shelf, "json.dumps(x) == json.dumps(['pecan', 'walnut'])"),
    "own container": Case(Bag, "x == ['walnut']"),
    "own mapping": Case(Lookup, "x == {'nut': 'walnut'} and list(x.keys()) == ['nut']"),
    "named tuple": Case(lambda: Pair("walnut", 2), "x.right == x[1] == 2", '"left":"walnut"'),
    "parsed URL": Case(lambda: urlparse("https://walnut.example/a"), "x.path == '/a'"),
    "struct_time": Case(lambda: time.gmtime(0), "x.tm_year == x[0] == 1970", '"tm_year":1970'),
    "stat": Case(lambda: os.stat_result(range(10)), "(x.st_size, x.st_mtime, len(x)) == (6, 8, 10)", '"st_mtime":8'),
    "folder entries": Case(lambda: list(os.scandir(Path(__file__).parent)), "'/scripted.py' in str(x)", "/scripted.py"),
    "list with attributes": Case(Page, "x == ['walnut']", warns="attributes (next_page)"),
    "broken text": Case(lambda: "wal\udce9nut", "ord(x[3]) == 0xDCE9", "wal\\udce9nut"),
    "namespace": Case(lambda: types.SimpleNamespace(nut="walnut"), "x.nut == x['nut'] == 'walnut'"),
    "dataclass": Case(lambda: Order(1, ["a", "b", "c", "walnut"]), "x.items[3] == 'walnut' and x.status == 'open'"),
    "slots as keys": Case(lambda: {Place("walnut", 2): 1}, "[key.area for key in x] == [2]"),
    "enum": Case(lambda: Status.OPEN, "x == 'open' and x.name == 'OPEN' and json.dumps(x) == '\"open\"'", "open"),
    "enum of tuples": Case(lambda: Status.ODD, "x == 'ODD'", "ODD"),
    "enum keys": Case(lambda: {Status.OPEN: "walnut"}, "x['open'] == 'walnut'", '{"open":"walnut"}'),
    "IntEnum": Case(lambda: Level.HIGH, "x == 31", "31"),
    "Flag": Case(lambda: Access.READ | Access.WRITE, "x == 48", "48"),
    "date": Case(lambda: dt.date(2024, 5, 6), "x.month == 5", "2024-05-06"),
    "datetime": Case(lambda: dt.datetime(2024, 5, 6, 7, tzinfo=dt.timezone.utc), "x.hour == 7", "07:00:00+00:00"),
    "timedelta": Case(lambda: [dt.timedelta(days=2)], "x[0].days == 2", "2 days"),
    "time zone": Case(lambda: [ZoneInfo("Asia/Tokyo")], "x == ['Asia/Tokyo']", "Asia/Tokyo"),
    "Decimal": Case(lambda: Decimal("1.10"), "str(x) == '1.10'", "1.10"),
    "Fraction": Case(lambda: Fraction(1, 3), "x * 3 == 1", "1/3"),
    "UUID": Case(lambda: uuid.UUID(int=255), "x.int == 255", "0000000000ff"),
    "Path": Case(lambda: Path("a/walnut"), "x.name == 'walnut'"),
    "IP address": Case(lambda: {"at": ipaddress.ip_address("192.0.2.7")}, "x['at'] == '192.0.2.7'", "192.0.2.7"),
    "IP network": Case(lambda: ipaddress.ip_network("2001:db8::/32"), "x == '2001:db8::/32'", "2001:db8::/32"),
    "pattern": Case(lambda: re.compile("walnut+"), "x == 'walnut+'"),
    "XML": Case(lambda: ElementTree.fromstring("<a>walnut</a>"), "x == '<a>walnut</a>'"),
    "XML tree": Case(lambda: ElementTree.parse(io.StringIO("<a>walnut</a>")), "x == '<a>walnut</a>'"),
    "exception": Case(lambda: [KeyError("walnut")], "x[0].startswith('KeyError')"),
    "generator": used_up(lambda: (nut for nut in ["walnut"]), "x == ['walnut']"),
    "async generator": used_up(stream, "x == ['pecan', 'walnut']"),
    "map in a dict": used_up(lambda: {"nuts": map(str.lower, ["WALNUT"])}, "x == {'nuts': ['walnut']}"),
    "groupby": used_up(lambda: itertools.groupby(["wasabi", "walnut"], len), "x == [(6, ['wasabi', 'walnut'])]"),
    "own iterable": used_up(Feed, "x == ['walnut']"),
    "csv rows": used_up(lambda: iter(list(csv.DictReader(["nut", "walnut"]))), "x == [{'nut': 'walnut'}]"),
    "StringIO": used_up(lambda: io.StringIO("walnut"), "x == 'walnut'"),
    "BytesIO": used_up(lambda: io.BytesIO(b"walnut"), "x == b'walnut'"),
    "only __str__": Case(lambda: Summary("walnut"), "x == 'walnut'", warns="Summary", is_variable=False),
    "nested __str__": Case(lambda: Holder(Summary(SECRET)), "repr(x.inner) == 'Summary()'", warns="Summary"),
    "lock": Case(lambda: [threading.Lock()], "repr(x) == '[lock()]'", "lock()", warns="lock"),
    "sqlite rows": Case(
        lambda: cursor().fetchall(),
        "x[0]['item'] == x[0][1] == 'walnut' and list(pd.DataFrame(x)) == ['id', 'item', 'id_1']",
        '{"id":7,"item":"walnut","id_1":8}',
    ),
    "sqlite cursor": used_up(lambda: cursor(None), "x == [(7, 'walnut', 8)]"),
    "numpy array": Case(lambda: np.arange(1000.0), "x.sum() == 499500", " 500.0,"),
    "numpy scalar": Case(lambda: np.int64(31), "x == 31", "31"),
    "numpy dates": Case(lambda: np.array(["2024-05-06"], "M8[ns]"), "x.dtype.kind == 'M'", "2024-05-06"),
    "float32": Case(lambda: [np.float32(0.1)], "x[0].dtype == 'f4'", "[0.1]"),
    "record array": Case(
        lambda: np.array([("2024-05-06", 0.1)], [("day", "M8[ns]"), ("share", "f4")]),
        "x.dtype.names == ('day', 'share')",
        "(day, share).\n[('2024-05-06T00:00:00.000000000', 0.1)]",
    ),
    "masked array": Case(lambda: np.ma.array([1, 31], mask=[1, 0]), "x.sum() == 31", "[None, 31]"),
    "DataFrame": Case(lambda: pd.DataFrame(NUTS), "x.nut[25] == 'walnut'", "25,walnut"),
    "nested DataFrame": Case(lambda: {"nuts": pd.DataFrame(NUTS)}, "len(x['nuts']) == 50", "25,walnut"),
    "Series": Case(lambda: pd.Series(NUTS["n"], NUTS["nut"]), "x['walnut'] == 25", "walnut,25"),
    "Index": Case(lambda: pd.Index(NUTS["nut"] * 9), "x[25] == 'walnut'"),
    "Categorical": Case(lambda: pd.Categorical(NUTS["nut"]), "x[25] == 'walnut'", "'pecan', 'walnut', 'pecan'"),
    "Timestamp": Case(lambda: pd.Timestamp("2024-05-06"), "x.day_name() == 'Monday'", "2024-05-06"),
    "polars frame": Case(lambda: pl.DataFrame(NUTS), "x.filter(x['nut'] == 'walnut')['n'].item() == 25", "25,walnut"),
    "polars series": Case(lambda: pl.Series("nut", NUTS["nut"]), "x.name == 'nut' and x[25] == 'walnut'"),
    "polars lazy frame": Case(lambda: pl.LazyFrame(NUTS), "len(x) == 0", "collect()", warns="collect()"),
    "Arrow table": Case(lambda: pa.table(NUTS), "x.column('nut')[25].as_py() == 'walnut'", "25,walnut"),
    "Arrow batch": Case(lambda: pa.record_batch(NUTS), "x.num_rows == 50", "25,walnut"),
    "Arrow array": Case(lambda: pa.array(NUTS["nut"]), "x.to_pylist()[25] == 'walnut'"),
    "Arrow scalar": Case(lambda: pa.scalar("walnut"), "x == 'walnut'"),
    "pydantic model": Case(
        lambda: Line(unitPrice=3),
        "x.amount == x.model_dump()['amount'] == 12 and 'cost' not in x and '2024-05-06' in x.model_dump_json()",
        '"amount":12',
    ),
    "pydantic extras": Case(lambda: Open(site="https://a.example", nut="walnut"), "x.nut and x.site[:6] == 'https:'"),
    "pydantic root": Case(lambda: pydantic.RootModel[list[str]](["walnut"]), "x == ['walnut']"),
    "pydantic dataclass": Case(lambda: Tag("walnut"), "x == {'word': 'walnut'}"),
    "URL with a password": Case(
        lambda: pydantic.AnyUrl(f"ftp://me:{SECRET}@a.example"), "len(x) == 0", "AnyUrl()", warns="password"
    ),
    "attrs": Case(lambda: Tree("walnut", 9), "list(x.items()) == [('kind', 'walnut'), ('age', 9)]"),
    "nested attrs": Case(lambda: Grove((Tree("walnut", 9),)), "x.trees[0].age == 9"),
    "SQLAlchemy rows": Case(
        lambda: session().execute(COUNTED).all(),
        "x == [('walnut', 1)] and x[0].name == 'walnut' and list(pd.DataFrame(x)) == ['name', 'count(*)']",
        '{"name":"walnut","count(*)":1}',
    ),
    "SQLAlchemy mappings": Case(lambda: session().execute(COUNTED).mappings().all(), "x[0]['count(*)'] == 1"),
    "SQLAlchemy result": used_up(lambda: session().execute(COUNTED), "x[0]._mapping['name'] == 'walnut'"),
    "SQLAlchemy scalars": used_up(lambda: session().scalars(sa.select(Nut)), "x == [{'id': 7, 'name': 'walnut'}]"),
    "ORM object": Case(committed_nut, "x == {'id': 7, 'name': 'walnut'}"),
    "detached ORM object": Case(
        detached_nut,
        "len(x) == 0",
        "could not be read",
        warns="id, name could not be read (DetachedInstanceError): read them before",
    ),
}
#: These warn, or are read, only as results. As variables they are plain records.
RESULTS = {
    "properties": Case(Gauge, "x.label == 'walnut'", warns="level"),
    "ORM query": Case(lambda: session().query(Nut), "x[0].name == 'walnut'"),
    "csv reader": Case(lambda: csv.DictReader(["nut", "walnut"]), "x == [{'nut': 'walnut'}]"),
}
