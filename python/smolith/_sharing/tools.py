"""A tool as one Python file: its source, and a last statement that says how to make the tool from it."""

from __future__ import annotations

import ast
import importlib.util
import inspect
import pprint
import sys
import warnings
from typing import Any, NoReturn

from .. import default_tools
from ..tools import Tool
from ..utils import is_valid_name
from . import FORMAT_VERSION, check_version, keys, loader, source, untrusted

_MANIFEST = "SMOLITH_TOOL"
# What people change on a tool after making it.
_ATTRIBUTES = ("name", "description", "needs_approval", "safe_to_repeat")
_BUILT_IN: dict[str, type[Tool]] = {
    name: getattr(default_tools, name) for name in default_tools.__all__ if name.endswith("Tool")
}
_DISTRIBUTIONS = {"PIL": "pillow", "bs4": "beautifulsoup4", "sklearn": "scikit-learn", "yaml": "pyyaml"}

_APP = """from pathlib import Path

from smolith import Tool, launch_gradio_demo

launch_gradio_demo(Tool.from_code(Path(__file__).with_name({file!r}).read_text(encoding="utf-8")))
"""


class _InvalidCode(ValueError):
    pass


def to_dict(tool: Any) -> dict[str, Any]:
    try:
        code, manifest, as_written = _parts(tool)
        # Repeating what the source says would undo a later edit of it.
        manifest = {name: value for name, value in manifest.items() if name not in _ATTRIBUTES}
        manifest |= {name: value for name, value in _attributes(tool).items() if as_written.get(name) != value}
        code += f"\n\n{_MANIFEST} = {pprint.pformat(manifest, width=100, sort_dicts=False)}\n"
        keys.refuse_keys(code)
    except ValueError as error:
        raise ValueError(f"The tool {tool.name!r} cannot be saved: {error}") from None
    schema = {} if tool.output_schema is None else {"output_schema": tool.output_schema}
    return {"name": tool.name, "code": code, "requirements": requirements(_packages(ast.parse(code))), **schema}


def _attributes(tool: Any) -> dict[str, Any]:
    # An approval that is a function survives only if it is in the source. If not, every call needs approval.
    return {name: getattr(tool, name) for name in _ATTRIBUTES} | {"needs_approval": bool(tool.needs_approval)}


def refuse(tool: Any) -> NoReturn:
    raise ValueError(f"The tool {tool.name!r} cannot be saved: it does not derive from Tool.")


def requirements(packages: set[str]) -> list[str]:
    """What to install to have these."""
    return sorted({_DISTRIBUTIONS.get(name, name) for name in packages} | {"smolith"})


def files(tool: Any, file_name: str, with_app: bool) -> dict[str, str]:
    saved, file = tool.to_dict(), f"{file_name}.py"
    if file in ("app.py", ".py") or "/" in file or "\\" in file:
        raise ValueError(f"{file_name!r} cannot name the tool's file: use a plain name other than 'app'.")
    app = {"app.py": _APP.format(file=file), "requirements.txt": "\n".join(saved["requirements"]) + "\n"}
    return {**(app if with_app else {}), file: saved["code"]}


def _parts(tool: Any) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The source, the manifest, and those attributes that the source alone is known to give."""
    if reason := getattr(tool, "_why_unsavable", None):
        raise ValueError(f"{reason}. Leave it out, and add it again after loading.")
    if loaded_from := getattr(tool, "_loaded_from", None):
        return loaded_from[0], {**loaded_from[1], "format_version": FORMAT_VERSION}, loaded_from[2]
    function = vars(tool).get("_function")
    if function is not None and not inspect.isfunction(inspect.unwrap(function)) or inspect.ismethod(function):
        raise ValueError("it is bound to an object. Write it as a plain function, or as a subclass of Tool.")
    definition: Any = inspect.unwrap(function) if function else type(tool)
    manifest = {"format_version": FORMAT_VERSION, "object": definition.__name__}
    manifest |= {} if function else _arguments(tool)
    if definition in _BUILT_IN.values():
        return f"from smolith import {definition.__name__}\n", manifest | {"built_in": True}, {}
    code = source.module_source(definition)
    try:
        written = loader.run(code).get(definition.__name__)
    except Exception as error:
        raise ValueError(f"its source does not stand alone ({error!r}).") from None
    if function:
        return code, manifest, _attributes(written) if isinstance(written, Tool) else {}
    inherited = {name: value for name, value in _attributes(tool).items() if name not in vars(tool)}
    return code, manifest, {name: value for name, value in inherited.items() if getattr(written, name, None) == value}


def _arguments(tool: Any) -> dict[str, Any]:
    """The constructor's arguments by name, without keys."""
    signature = inspect.signature(type(tool).__init__)
    args, kwargs = tool._made_with
    given = list(signature.bind(tool, *args, **kwargs).arguments.items())[1:]
    named: dict[str, Any] = {}
    positional = []
    for name, value in given:
        kind = signature.parameters[name].kind
        if kind is inspect.Parameter.VAR_POSITIONAL:
            named, positional = {}, list(args)
        else:
            named |= value if kind is inspect.Parameter.VAR_KEYWORD else {name: value}
    for name, value in (*named.items(), ("*args", positional)):
        source.literal(name, value)
    if keys.holds_secret("", positional):
        raise ValueError("one of its arguments seems to hold a key. Let it read os.environ instead.")
    kept = keys.without_secrets(named)
    for name in (name for name in named if name not in kept or kept[name] != named[name]):
        if name in signature.parameters and signature.parameters[name].default is inspect.Parameter.empty:
            raise ValueError(f"it needs `{name}`, which seems to hold a key. Let it default to reading os.environ.")
        warnings.warn(f"The key in `{name}` of the tool {tool.name!r} is not saved.", stacklevel=2)
    return {"arguments": kept, **({"positional": positional} if positional else {})}


def _packages(tree: ast.AST) -> set[str]:
    """What the code imports from outside the standard library."""
    modules = [alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and not node.level]
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"smolagents", "smolith"}


def from_dict(saved: Any, **kwargs: Any) -> Tool:
    if not (isinstance(saved, dict) and isinstance(saved.get("code"), str)):
        raise ValueError("A saved tool is a dict with its source under 'code'.")
    try:
        tool = from_code(saved["code"], **kwargs)
    except _InvalidCode as error:
        raise ValueError(f"{saved.get('name', 'A saved tool')}: {error}") from None
    if isinstance(saved.get("output_schema"), dict):
        tool.output_schema = saved["output_schema"]
    return tool


def from_code(
    code: str, /, trust_remote_code: bool | None = None, executor_kwargs: dict[str, Any] | None = None, **kwargs: Any
) -> Tool:
    code, tree, manifest = _split(code.removeprefix("\ufeff"))
    # Saving an untrusted tool again must not make it trusted.
    is_trusted = not manifest.get("untrusted") if trust_remote_code is None else trust_remote_code
    arguments = manifest.get("arguments", {})
    if built_in := _built_in(tree, manifest, is_trusted):
        tool = built_in(**(arguments if is_trusted else untrusted.tool_arguments(built_in, arguments)) | kwargs)
    else:
        if kwargs:
            manifest["arguments"] = keys.without_secrets(arguments | kwargs)
        recipe: list[Any] = [code, manifest.get("object"), arguments | kwargs, manifest.get("positional", [])]
        if is_trusted:
            tool = loader.make(*recipe)
            manifest.pop("untrusted", None)
        else:
            from .sandboxed import SandboxedTool

            tool = SandboxedTool(recipe, executor_kwargs)
            manifest["untrusted"] = True
        is_plain = all(_is_literal(value) for value in kwargs.values())
        vars(tool).update(
            {"_loaded_from": (code, manifest, _attributes(tool))}
            if is_plain
            else {"_why_unsavable": "it holds live objects"}
        )
    for name in manifest.keys() & _ATTRIBUTES:
        if not callable(getattr(tool, name)):
            setattr(tool, name, manifest[name] if name in ("name", "description") else bool(manifest[name]))
    if not (is_valid_name(tool.name) and isinstance(tool.description, str)):
        raise ValueError(f"A tool needs an identifier as its name and text as its description, not {tool.name!r}.")
    return tool


def _is_literal(value: Any) -> bool:
    try:
        return bool(source.literal("", value))
    except ValueError:
        return False


def _split(code: str) -> tuple[str, ast.Module, dict[str, Any]]:
    """The source without its manifest, its tree, and the manifest. Nothing is run."""
    code = code.replace("\r\n", "\n").replace("\r", "\n")
    try:
        tree = ast.parse(code)
        found = [
            node for node in tree.body if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == _MANIFEST
        ]
        manifest = ast.literal_eval(found[-1].value) if found else {}
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        raise _InvalidCode(f"The tool's code is not valid Python: {error}") from None
    shapes = {"arguments": dict, "positional": list, "object": str}
    if not isinstance(manifest, dict) or not all(
        isinstance(manifest.get(key, kind()), kind) for key, kind in shapes.items()
    ):
        raise ValueError(f"{_MANIFEST} in the tool's code is damaged.")
    check_version(manifest.get("format_version"))
    if found and found[-1] is tree.body[-1] and found[-1].col_offset == 0:
        code = "\n".join(code.split("\n")[: found[-1].lineno - 1])
    return code.rstrip() + "\n", tree, manifest


def _built_in(tree: ast.Module, manifest: dict[str, Any], is_trusted: bool) -> type[Tool] | None:
    """The built-in tool to use in place of the code, if any."""
    if manifest:
        return _BUILT_IN.get(manifest.get("object", "")) if manifest.get("built_in") else None
    # smolagents saves the source of its own tools, which people then edit. So the source is run, unless it
    # could not work: it needs a package that is missing, or a network that the sandbox lacks.
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
    if len(classes) != 1 or classes[0].name not in _BUILT_IN:
        return None
    if classes[0].name == "FinalAnswerTool":
        methods = {node.name: node.body for node in classes[0].body if isinstance(node, ast.FunctionDef)}
        is_replaced = list(map(ast.unparse, methods.get("forward", []))) == ["return answer"]
    else:
        is_replaced = not is_trusted or not all(map(importlib.util.find_spec, _packages(tree)))
    return _BUILT_IN[classes[0].name] if is_replaced else None
