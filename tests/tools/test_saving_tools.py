import asyncio
import dataclasses
import enum
import functools
import os
import re
import sqlite3
import subprocess
import sys
import urllib.parse
from math import hypot as distance

import pytest

from smolith import ApiWebSearchTool, Tool, VisitWebpageTool, tool
from smolith.tool_validation import validate_tool_attributes

WORD = re.compile(r"\w+")
FACTORS = {"m": 1, "km": 1000}
SERVICE_TOKEN = "a-made-up-value"
DATABASE = sqlite3.connect(":memory:")


class Unit(enum.Enum):
    M = "m"
    KM = "km"


@dataclasses.dataclass
class Point:
    x: float
    y: float


@functools.cache
def factor(unit):
    return FACTORS[unit.value]


@tool(safe_to_repeat=True)
async def length(point: Point, unit: Unit = Unit.M) -> float:
    """Measures from the origin.

    Args:
        point: Where to.
    """
    await asyncio.sleep(0)
    return distance(point.x, point.y) / factor(unit)


class Base(Tool):
    output_type = "string"

    def quote(self, word):
        return urllib.parse.quote(word)


class Tagger(Base):
    name = "tagger"
    description = """Tags "words",
    one by one."""
    inputs = {"text": {"type": "string", "description": "The words."}}

    def __init__(self, tag, limit=9, api_key=None):
        super().__init__()
        self.tag, self.limit, self.api_key = tag, limit, api_key

    def forward(self, text):
        return " ".join(self.tag + self.quote(word) for word in WORD.findall(text)[: self.limit])


@pytest.fixture(params=[True, False], ids=["trusted", "sandboxed"])
def reload(request):
    return lambda saved, **options: Tool.from_dict(saved.to_dict(), trust_remote_code=request.param, **options)


def test_an_async_function_keeps_its_helpers_constants_and_types(reload):
    loaded = reload(length)
    assert loaded({"x": 3000, "y": 4000}, "km") == 5
    assert (loaded.name, loaded.description, loaded.inputs) == (length.name, length.description, length.inputs)
    assert loaded.safe_to_repeat


def test_a_class_keeps_its_base_and_its_arguments(reload):
    tagger = Tagger("#", limit=2)
    tagger.name, tagger.needs_approval = "hashtags", lambda text: True
    loaded = reload(tagger)
    assert loaded("é b c") == "#%C3%A9 #b"
    assert (loaded.name, loaded.description, loaded.needs_approval) == ("hashtags", Tagger.description, True)
    assert reload(reload(tagger, tag="@"))("a") == "@a"


def test_a_local_function_keeps_what_it_closes_over(reload):
    greeting = "hello"

    @dataclasses.dataclass
    class Person:
        name: str

    def greet(person: Person) -> str:
        """Greets."""
        return f"""{greeting}
{person.name}"""

    assert reload(tool(greet))(person={"name": "Ada"}) == "hello\nAda"


def test_a_saved_tool_loads_in_a_program_that_never_saw_its_module(tmp_path):
    length.save(tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["app.py", "requirements.txt", "tool.py"]
    code = "import smolith; print(smolith.Tool.from_code(open('tool.py').read())(point={'x': 3, 'y': 4}))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "5.0\n"


def test_requirements_name_what_to_install():
    @tool
    def blank() -> str:
        """Draws nothing."""
        import json

        from PIL import Image

        return json.dumps(Image.new("L", (1, 1)).size)

    assert blank.to_dict()["requirements"] == ["pillow", "smolith"]


def test_a_built_in_tool_is_saved_by_name_without_its_key(site):
    assert Tool.from_dict(VisitWebpageTool(5, allow_hosts=[site.host]).to_dict())(site.add("/", "abcde")) == "abcde"
    with pytest.warns(UserWarning, match="`api_key`.*not saved"):
        assert "hunter2" not in ApiWebSearchTool(api_key="hunter2").to_dict()["code"]
    with pytest.warns(UserWarning, match="`headers`.*not saved"):
        assert "hunter2" not in ApiWebSearchTool(headers={"X-Whatever": "hunter2"}).to_dict()["code"]


@tool
def uses_a_connection() -> str:
    """Asks."""
    return str(DATABASE.execute("select 1").fetchone())


@tool
def uses_a_key() -> str:
    """Signs in."""
    return SERVICE_TOKEN


@tool
def pastes_a_key() -> str:
    """Signs in."""
    return "the-value-of-a-variable"


@tool
def uses_nothing() -> str:
    """Fails."""
    return nowhere  # noqa: F821


class Shop:
    @tool
    def stock(self) -> int:
        """Counts."""
        return 1


def without_source():
    namespace = {}
    exec("def made() -> int:\n    'Made.'\n    return 1", namespace)
    return tool(namespace["made"])


@pytest.mark.parametrize(
    ("unsavable", "reason"),
    [
        (uses_a_connection, "`DATABASE`, a Connection"),
        (Tagger(DATABASE), "`tag`, a Connection"),
        (uses_a_key, "`SERVICE_TOKEN` seems to hold a key"),
        (pastes_a_key, "value of HARBOUR_API_KEY"),
        (uses_nothing, "`nowhere`"),
        (Shop().stock, "bound to an object"),
        (without_source(), "source of `made` cannot be found"),
    ],
)
def test_a_tool_that_cannot_be_saved_says_why_and_writes_nothing(unsavable, reason, tmp_path, monkeypatch):
    monkeypatch.setenv("HARBOUR_API_KEY", "the-value-of-a-variable")
    with pytest.raises(ValueError, match=f"{unsavable.name}' cannot be saved: .*{reason}"):
        unsavable.save(tmp_path)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("class (", "not valid Python"),
        ("x = 1", "defines no tool"),
        ("SMOLITH_TOOL = {'format_version': 2}", "upgrade"),
    ],
)
def test_code_that_is_no_tool_says_why(code, cause):
    with pytest.raises(ValueError, match=cause):
        Tool.from_code(code)


def test_a_class_can_be_checked_without_an_instance():
    class Live(Tool):
        def forward(self):
            return DATABASE

    validate_tool_attributes(Tagger)
    with pytest.raises(ValueError, match="Live cannot be saved.*DATABASE"):
        validate_tool_attributes(Live)
