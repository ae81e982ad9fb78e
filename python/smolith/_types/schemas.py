"""Type hints as schemas, in the dialect of a tool's `inputs`: JSON Schema plus `nullable` and three more types."""

from __future__ import annotations

import collections.abc
import dataclasses
import enum
import functools
import types
import typing
from typing import Any

from .limits import add_limits

_SCALARS = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
# By name, so that their modules need not be imported.
_NAMED: dict[str, dict[str, Any]] = {
    "datetime.datetime": {"type": "string", "format": "date-time"},
    "datetime.date": {"type": "string", "format": "date"},
    "datetime.time": {"type": "string", "format": "time"},
    "datetime.timedelta": {"type": "any", "description": "A timedelta, or a number of seconds."},
    "decimal.Decimal": {"type": ["number", "string"]},
    "uuid.UUID": {"type": "string", "format": "uuid"},
    "pathlib.PurePath": {"type": "string"},
    "PIL.Image": {"type": "image"},
    "smolith.AgentImage": {"type": "image"},
    "smolith.AgentAudio": {"type": "audio"},
    "torch.Tensor": {"type": "audio"},
}


def known_name(hint: Any) -> str | None:
    """The key in `_NAMED` of the class or its nearest base."""
    names = (f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in getattr(hint, "__mro__", ()))
    return next((name for name in names if name in _NAMED), None)


def unwrap(hint: Any, annotated: list[Any] | None = None) -> Any:
    """The type under aliases, `NewType`, `Required` and the like. Each `Annotated` on the way goes into `annotated`."""
    while True:
        origin = typing.get_origin(hint)
        if origin is typing.Annotated and annotated is not None:
            annotated.insert(0, hint)
        if origin is typing.Annotated or getattr(origin, "_name", "") in ("Required", "NotRequired", "ReadOnly"):
            hint = typing.get_args(hint)[0]
        elif type(hint).__name__ == "TypeAliasType":
            hint = hint.__value__
        elif hasattr(hint, "__supertype__"):
            hint = hint.__supertype__
        else:
            return type(None) if hint is None else hint


def is_union(hint: Any) -> bool:
    return typing.get_origin(hint) in (typing.Union, types.UnionType)


def is_pydantic(hint: Any) -> bool:
    return isinstance(hint, type) and hasattr(hint, "model_validate")


def fields_of(hint: Any) -> dict[str, tuple[Any, bool]] | None:
    """Each field of a dataclass, TypedDict or NamedTuple, with its hint and whether it is required."""
    return _fields_of_class(hint) if isinstance(hint, type) else None


@functools.lru_cache(1024)
def _fields_of_class(hint: Any) -> dict[str, tuple[Any, bool]] | None:
    if dataclasses.is_dataclass(hint):
        required = {
            field.name: field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
            for field in dataclasses.fields(hint)
            if field.init
        }
    elif hasattr(hint, "__required_keys__"):
        required = {name: name in hint.__required_keys__ for name in hint.__annotations__}
    elif hasattr(hint, "_fields") and hasattr(hint, "_field_defaults"):
        required = {name: name not in hint._field_defaults for name in hint._fields}
    else:
        return None
    try:
        hints = typing.get_type_hints(hint, localns={hint.__name__: hint}, include_extras=True)
    except NameError:
        hints = {name: Any if isinstance(own, str) else own for name, own in hint.__annotations__.items()}
    # A TypedDict does not see these marks in hints written as text.
    marks = {name: getattr(typing.get_origin(own), "_name", "") for name, own in hints.items()}
    return {
        name: (hints.get(name, Any), {"Required": True, "NotRequired": False}.get(marks.get(name, ""), needed))
        for name, needed in required.items()
    }


def schema_of(hint: Any, within: tuple[Any, ...] = ()) -> dict[str, Any]:
    """The schema of a hint. A class with no JSON form accepts anything, since code may pass the object itself."""
    layers: list[Any] = []
    bare = unwrap(hint, layers)
    schema = _bare_schema(bare, within) if bare not in within else {"type": "any"}
    for layer in layers:
        add_limits(schema, layer)
        for note in layer.__metadata__:
            if description := note if isinstance(note, str) else getattr(note, "description", None):
                schema["description"] = description
    return schema


def _bare_schema(hint: Any, within: tuple[Any, ...]) -> dict[str, Any]:
    origin, args = typing.get_origin(hint) or hint, typing.get_args(hint)
    if is_union(hint):
        return either([schema_of(arg, within) for arg in args])
    if origin is typing.Literal:
        return _one_of([arg.value if isinstance(arg, enum.Enum) else arg for arg in args])
    if not isinstance(origin, type):
        return {"type": "any"}
    if origin in _SCALARS:
        return {"type": _SCALARS[origin]}
    if name := known_name(origin):
        return dict(_NAMED[name])
    if issubclass(origin, enum.Enum):
        return _one_of([each.value if type(each.value) in _SCALARS else each.name for each in origin])
    if is_pydantic(origin):
        return _pydantic_schema(origin)
    if (fields := fields_of(origin)) is not None:
        properties = {name: schema_of(own, (*within, hint)) for name, (own, _) in fields.items()}
        if issubclass(origin, tuple):
            return {"type": "array", "prefixItems": list(properties.values())}
        return {"type": "object", "properties": properties, "required": [name for name in fields if fields[name][1]]}
    if issubclass(origin, collections.abc.Mapping):
        return {"type": "object", **({"additionalProperties": schema_of(args[1], within)} if args[1:] else {})}
    if origin is tuple and args and args[-1] is not Ellipsis:
        return {"type": "array", "prefixItems": [schema_of(arg, within) for arg in args]}
    if origin in (list, tuple, set, frozenset) or (
        origin.__module__ == "collections.abc" and issubclass(origin, collections.abc.Iterable)
    ):
        return {"type": "array", **({"items": schema_of(args[0], within)} if args else {})}
    return {"type": "any"} if origin in (Any, object) else {"type": "any", "title": origin.__name__}


def _one_of(values: list[Any]) -> dict[str, Any]:
    schema = either([{"type": _SCALARS.get(type(value), "any")} for value in values])
    return {**schema, "enum": [value for value in values if value is not None]}


def either(schemas: list[dict[str, Any]]) -> dict[str, Any]:
    options = [schema for schema in schemas if schema["type"] != "null"]
    if len(options) <= 1:
        merged = options[0] if options else {"type": "null"}
    else:
        kinds = {kind for each in options for kind in (each["type"] if type(each["type"]) is list else [each["type"]])}
        merged = {"type": "any" if "any" in kinds else sorted(kinds) if len(kinds) > 1 else kinds.pop()}
        if any(len(option) > 1 for option in options):
            merged["anyOf"] = options
    return {**merged, "nullable": True} if len(options) < len(schemas) else merged


def _pydantic_schema(model: Any) -> dict[str, Any]:
    """The model's own schema with its definitions written out, but for those that refer to themselves."""
    try:
        schema = model.model_json_schema()
    except Exception:  # It has a field with no JSON form. pydantic still checks it when the instance is built.
        return {"type": "any", "title": model.__name__}
    definitions = schema.pop("$defs", {})
    recursive = [name for name in definitions if name in _reached_from(name, definitions)]

    def inline(node: Any, is_top: bool = False) -> Any:
        if isinstance(node, list):
            return [inline(each) for each in node]
        if not isinstance(node, dict):
            return node
        if isinstance(node.get("$ref"), str) and ((name := node["$ref"].rpartition("/")[2]) not in recursive or is_top):
            return {**inline(definitions.get(name, {})), **{key: value for key, value in node.items() if key != "$ref"}}
        labels = [key for key in ("title", "discriminator") if isinstance(node.get(key), str)]
        labels += ["discriminator"] if "oneOf" in node else []
        return {key: inline(value) for key, value in node.items() if key not in labels}

    kept = {"$defs": {name: inline(definitions[name]) for name in recursive}} if recursive else {}
    return {"type": "any", **inline(schema, True), **kept}


def _reached_from(name: str, definitions: dict[str, Any]) -> set[str]:
    reached: set[str] = set()
    pending = [name]
    while pending:
        text = repr(definitions[pending.pop()])
        found = {other for other in definitions if repr(f"#/$defs/{other}") in text} - reached
        reached |= found
        pending += found
    return reached
