"""A class or function as a module that stands alone, with the imports, constants and helpers that it uses."""

from __future__ import annotations
import __future__

import ast
import builtins
import contextlib
import inspect
import linecache
import logging
import re
import symtable
import sys
import sysconfig
import types
import typing
from collections.abc import Iterator
from typing import Any

from . import keys

_POSTPONE = "from __future__ import annotations\n"
_Definition = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


def module_source(definition: Any) -> str:
    """Raises ValueError, with a reason that follows "cannot be saved:", for what cannot be written down."""
    module = _Module(definition.__module__)
    module.add(definition.__name__, definition)
    header = (_POSTPONE + "\n" if module.postpones_annotations else "") + "".join(sorted(module.imports))
    return "\n\n".join([header, *(block + "\n" for block in module.blocks)]).lstrip()


def literal(name: str, value: Any) -> str:
    """Source that gives this plain value."""
    text = repr(value)
    with contextlib.suppress(ValueError, SyntaxError, RecursionError):
        copy = ast.literal_eval(text)
        if type(copy) is type(value) and copy == value:
            return text
    raise ValueError(
        f"it depends on `{name}`, a {type(value).__name__}, and only plain data can be saved. "
        "Make that object inside the tool, in `setup` or `forward`."
    )


def get_source(obj: Any) -> str:
    """The source of a class or function, unindented. Works in notebooks too."""
    node, lines = _find(obj)
    if node.col_offset:
        # Removing the indentation from the text would change its multi-line strings.
        return ast.unparse(node)
    return "".join(lines[_first_line(node) - 1 : node.end_lineno]).rstrip()


class _Module:
    def __init__(self, home: str) -> None:
        self.home = home
        self.imports: set[str] = set()
        self.blocks: list[str] = []
        self.postpones_annotations = False
        self.values: dict[str, Any] = {}

    def add(self, name: str, value: Any) -> None:
        """Makes `name` mean `value`, after whatever that depends on."""
        if name in self.values:
            if _origin(self.values[name]) is not _origin(value) and self.values[name] != value:
                raise ValueError(f"it uses two different things that are both named `{name}`. Rename one.")
            return
        self.values[name] = value
        origin = _origin(value)
        is_definition = inspect.isclass(origin) or inspect.isfunction(origin)
        if isinstance(value, types.ModuleType):
            self._import_module(name, value)
        elif is_definition and (origin.__module__ == self.home or not _is_installed(origin.__module__)):
            self._define(name, value, origin)
        elif home := _home_of(name, value):
            self.imports.add(f"from {home[0]} import {home[1]}" + ("\n" if home[1] == name else f" as {name}\n"))
        else:
            self.blocks.append(f"{name} = {self._expression(name, value)}")

    def _import_module(self, name: str, module: types.ModuleType) -> None:
        if not _is_installed(module.__name__):
            raise ValueError(f"it uses your module `{name}`. Import the names that it needs: `from {name} import ...`.")
        self.imports.add(f"import {module.__name__}" + ("\n" if module.__name__ == name else f" as {name}\n"))

    def _expression(self, name: str, value: Any) -> str:
        if isinstance(value, re.Pattern):
            self.add("re", re)
            return f"re.compile({value.pattern!r}, {int(value.flags)})"
        if isinstance(value, logging.Logger):
            self.add("logging", logging)
            return f"logging.getLogger({value.name!r})"
        if typing.get_origin(value) is typing.Literal:
            self.add("typing", typing)
            return f"typing.Literal[{literal(name, typing.get_args(value))}]"
        text = literal(name, value)
        if keys.holds_secret(name, value):
            raise ValueError(f"`{name}` seems to hold a key. Read it from os.environ inside the tool, or rename it.")
        return text

    def _define(self, name: str, value: Any, origin: Any) -> None:
        text = get_source(origin)
        tree = ast.parse(text)
        _refuse_written_keys(tree)
        scope = _scope_of(origin)
        postpones = scope.get("annotations") is __future__.annotations
        self.postpones_annotations |= postpones
        try:
            used, needed = _free_names(text), _free_names(_POSTPONE + text if postpones else text)
        except SyntaxError:
            raise ValueError(
                f"`{name}` changes a variable of the function around it. Keep that state in the tool."
            ) from None
        for each in sorted((used | _quoted_names(tree)) - {origin.__name__}):
            if each in scope and not each.startswith("__"):
                self.add(each, scope[each])
            elif each in needed and not hasattr(builtins, each) and each not in ("__class__", "__annotations__"):
                raise ValueError(f"it uses `{each}`, which is not defined where it would be loaded.")
        self.imports |= _submodule_imports(tree, scope)
        self.blocks.append(text)
        if name != origin.__name__:
            self.blocks.append(f"{name} = {origin.__name__}")


def _origin(value: Any) -> Any:
    """The function beneath `@tool` and other decorators."""
    if inspect.isclass(value) or not callable(value):
        return value
    return inspect.unwrap(inspect.getattr_static(value, "_function", value))


def _functions_of(definition: Any) -> Iterator[types.FunctionType]:
    for member in vars(definition).values() if inspect.isclass(definition) else [definition]:
        function = _origin(member.fget if isinstance(member, property) else getattr(member, "__func__", member))
        if inspect.isfunction(function) and function.__qualname__.startswith(definition.__qualname__):
            yield function


def _first_line(node: _Definition) -> int:
    return min(each.lineno for each in (node, *node.decorator_list))


def _find(definition: Any) -> tuple[_Definition, list[str]]:
    # A notebook's classes have no file, but their methods know their cell.
    places = [(each.__code__.co_filename, each.__code__.co_firstlineno) for each in _functions_of(definition)]
    with contextlib.suppress(OSError, TypeError):
        if inspect.isclass(definition):
            places.append((inspect.getfile(definition), inspect.getsourcelines(definition)[1]))
    name = definition.__code__.co_name if inspect.isfunction(definition) else definition.__name__
    for file, line in places:
        lines = linecache.getlines(file)
        nodes = (node for node in ast.walk(ast.parse("".join(lines))) if isinstance(node, _Definition))
        found = [node for node in nodes if node.name == name and _first_line(node) <= line <= (node.end_lineno or 0)]
        if found:
            return found[-1], lines
    raise ValueError(f"the source of `{name}` cannot be found. Define it with `def` or `class`, in a file.")


def _scope_of(definition: Any) -> dict[str, Any]:
    """What names meant where this was defined."""
    scope = dict(getattr(sys.modules.get(definition.__module__), "__dict__", {}))
    mentioned = [*getattr(definition, "__bases__", ()), *inspect.get_annotations(definition).values()]
    enclosed = {}
    for function in _functions_of(definition):
        if function.__module__ == definition.__module__:
            scope |= function.__globals__
        mentioned += function.__annotations__.values()
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):
                enclosed[name] = cell.cell_contents
    # The locals of a function that has returned are gone, but for the classes that bases and hints still hold.
    for each in mentioned:
        mentioned += typing.get_args(each)
        if inspect.isclass(each) and not typing.get_args(each) and each.__module__ != "builtins":
            scope.setdefault(each.__name__, each)
    from ..tools import tool

    return {"tool": tool} | scope | enclosed


def _free_names(text: str) -> set[str]:
    top = symtable.symtable(text, "<tool>", "exec")
    names = {symbol.get_name() for symbol in top.get_symbols() if symbol.is_referenced()}
    tables = top.get_children()
    for table in tables:
        tables += table.get_children()
        names |= {symbol.get_name() for symbol in table.get_symbols() if symbol.is_global()}
    return names


def _quoted_names(tree: ast.AST) -> set[str]:
    """The names in hints that are written as text."""
    hints = [getattr(node, field, None) for node in ast.walk(tree) for field in ("annotation", "returns")]
    texts = [hint.value for hint in hints if isinstance(hint, ast.Constant) and isinstance(hint.value, str)]
    return set(re.findall(r"\w+", " ".join(texts)))


def _submodule_imports(tree: ast.AST, scope: dict[str, Any]) -> set[str]:
    """`import xml` alone does not give `xml.dom`."""
    paths = {ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    roots = {path: path.partition(".")[0] for path in paths if path in sys.modules}
    return {f"import {path}\n" for path, root in roots.items() if scope.get(root) is sys.modules.get(root)}


def _refuse_written_keys(tree: ast.AST) -> None:
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Constant):
            name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target).rpartition(".")[2]
            # A short text is a placeholder, or a dict's key.
            if len(str(node.value.value)) >= 12 and keys.is_secret(name, node.value.value):
                raise ValueError(f"`{name}` seems to hold a key. Read it from os.environ instead, or rename it.")


def _is_installed(module: str) -> bool:
    """Whether another program could import this module, given the same packages."""
    package = module.partition(".")[0]
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    is_in_library = file.startswith(sysconfig.get_path("purelib")) or "site-packages" in file or "dist-packages" in file
    return package != "__main__" and (package in (*sys.stdlib_module_names, "smolith") or is_in_library)


def _home_of(name: str, value: Any) -> tuple[str, str] | None:
    """The module and name under which a library offers this object, preferring the shortest path."""
    module = getattr(value, "__module__", None) or type(getattr(value, "__self__", None)).__module__
    if not isinstance(module, str) or not _is_installed(module):
        return None
    parts = module.lstrip("_").split(".")
    for home in (*(".".join(parts[: count + 1]) for count in range(len(parts))), module):
        for attribute in (name, getattr(value, "__name__", name)):
            if home in sys.modules and getattr(sys.modules[home], attribute, None) is value:
                return home, attribute
    return None
