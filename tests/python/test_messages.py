"""Rust and `_native.pyi` declare the same requests and news. mypy checks the Python code against the latter."""

import ast
import re
from pathlib import Path

import smolith
from smolith import _native

STUB = ast.parse(Path(smolith.__file__).with_name("_native.pyi").read_text()).body
CLASSES = {node.name: node for node in STUB if isinstance(node, ast.ClassDef)}
ALIASES = {node.targets[0].id: node.value for node in STUB if isinstance(node, ast.Assign)}
MESSAGES = {name: each for name, each in vars(_native).items() if hasattr(each, "_rust_fields")}
#: Those that the job driver and the server act on, outside any run.
NOT_OF_A_RUN = {"Done", "Failed", "Abandoned", "TakeTurn", "ConversationEnded"}

AS_PYTHON = [
    (r"Option<(.*)>", r"\1 | None"),
    (r"Vec<(.*)>", r"list[\1]"),
    (r"\((.*)\)", r"tuple[\1]"),
    (r"\bString\b", "str"),
    (r"\b(usize|u32|u64)\b", "int"),
    (r"\bf64\b", "float"),
    (r"\b(Crossing|Deferred)\b|Py<PyAny>", "Any"),
]


def members(union):
    names = {node.id for node in ast.walk(ALIASES[union]) if isinstance(node, ast.Name)}
    return {member for name in names for member in (members(name) if name in ALIASES else [name])}


def test_each_message_has_the_same_fields_on_both_sides():
    for name, message in MESSAGES.items():
        declared = {field.target.id: field.annotation for field in CLASSES[name].body if hasattr(field, "target")}
        sent = dict(field.split(": ", 1) for field in message._rust_fields.split(";") if field)
        assert declared.keys() == sent.keys(), name
        for field, kind in sent.items():
            if not kind.startswith("Plain<"):  # What serde writes has no one type.
                for pattern, replacement in AS_PYTHON:
                    kind = re.sub(pattern, replacement, kind)
                assert ast.unparse(declared[field]) == kind, (name, field)
        assert issubclass(message, _native.Request) == bool(CLASSES[name].bases), name


def test_each_message_is_in_a_union_that_python_must_match_whole():
    assert members("RunRequest") | members("RunNews") | NOT_OF_A_RUN == MESSAGES.keys()
    assert all(issubclass(MESSAGES[name], _native.Request) for name in members("RunRequest"))
