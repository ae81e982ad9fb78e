"""Within a crate, top-level modules use each other in one direction only."""

import graphlib
import re
from pathlib import Path

import pytest

CRATES = Path(__file__).parent.parent / "crates"
CLEAN = ["smolith-cli", "smolith-core", "smolith-exec", "smolith-macros", "smolith-py", "smolith-server"]


def code_of(file):
    """Its source without comments and unit tests, which may name any module."""
    source = "" if file.name == "tests.rs" else file.read_text("utf-8")
    return re.sub(r"(?m)^\s*//.*", "", source.partition("#[cfg(test)]\nmod tests {")[0])


def first_names(source, root):
    """The first name of each path that starts with the pattern `root`: `a` and `c` in `crate::{a::{b, d}, c}`."""
    for path in re.finditer(rf"(?<![\w:$]){root}(\w+|\{{[^;]*)", source):
        group, count = path[1].removeprefix("{"), 1
        while count:
            group, count = re.subn(r"\{[^{}]*\}", "", group)
        yield from re.findall(r"(?:^|,)\s*(\w+)", group)


def uses(folder):
    """For each top-level module, the others that it uses, by their names or by what the crate exports of them."""
    homes = {path.stem: path.stem for path in folder.iterdir() if path.stem not in ("lib", "main")}
    for module, names in re.findall(r"(?m)^(?:pub\S* )?use (\w+)::([^;]+);", code_of(folder / "lib.rs")):
        if module in homes:
            homes = dict.fromkeys(re.findall(r"\w+", names), module) | homes
    graph = {module: set() for module in homes.values()}
    for file in folder.rglob("*.rs"):
        parts = file.relative_to(folder).with_suffix("").parts
        if parts[0] in graph:
            upwards = "super::" * (len(parts) - (parts[-1] == "mod"))
            names = first_names(code_of(file), f"(?:crate::|{upwards})")
            graph[parts[0]] |= {homes[name] for name in names if name in homes} - {parts[0]}
    return graph


def circle(folder):
    try:
        graphlib.TopologicalSorter(uses(folder)).prepare()
    except graphlib.CycleError as error:
        return error.args[1][::-1]
    return None


@pytest.mark.parametrize("crate", CLEAN)
def test_no_module_uses_one_that_uses_it(crate):
    assert circle(CRATES / crate / "src") is None


@pytest.mark.parametrize(
    ("back", "is_circle"),
    [
        ("use crate::a::A;", True),
        ("use crate::{c::{x, y},\n    a};", True),
        ("use crate::A;", True),
        ("fn f() { super::super::a::f() }", True),
        ("use super::a;", False),
        ("use crate::c::{x, a};", False),
        ("/// See [`crate::a`].", False),
    ],
)
def test_a_circle_is_found_however_it_is_written(tmp_path, back, is_circle):
    (tmp_path / "b").mkdir()
    files = {"lib.rs": "pub use a::A;", "a.rs": "use crate::b;", "b/mod.rs": "", "b/inner.rs": back, "c.rs": ""}
    for name, source in files.items():
        (tmp_path / name).write_text(source)
    assert bool(circle(tmp_path)) == is_circle
