"""A return hint as the schema of what arrives, which is not always what a tool would accept as that type."""

from __future__ import annotations

import collections.abc
import dataclasses
import typing
from typing import Any

from .schemas import either, is_pydantic, is_union, known_name, schema_of, unwrap

#: JSON has no word for these, but code gets the objects.
_CLASSES = {
    **{f"datetime.{name}": name for name in ("datetime", "date", "time", "timedelta")},
    "decimal.Decimal": "Decimal",
    "uuid.UUID": "UUID",
    "pathlib.PurePath": "Path",
}
_SEQUENCES = (collections.abc.Iterable, collections.abc.AsyncIterable)


def result_schema(hint: Any, within: tuple[Any, ...] = ()) -> dict[str, Any]:
    hint = unwrap(hint)
    origin, args = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint in within:
        return {"type": "any"}
    if is_union(hint):
        schema = either([result_schema(arg, within) for arg in args])
        if schema.get("nullable") and "x-python-type" in schema:
            schema["x-python-type"] += " | None"
        return schema
    if not isinstance(origin, type):
        return schema_of(hint)
    if name := _CLASSES.get(known_name(origin) or ""):
        return {**schema_of(hint), "x-python-type": name}
    if getattr(origin, "__pydantic_root_model__", False):
        return result_schema(typing.cast(Any, origin).model_fields["root"].annotation, (*within, hint))
    if (fields := _fields(origin)) is not None:
        public = {name: own for name, own in fields.items() if issubclass(origin, dict) or not name.startswith("_")}
        return {
            "type": "object",
            "properties": {name: result_schema(own, (*within, hint)) for name, own in public.items()},
        }
    if issubclass(origin, tuple) and hasattr(origin, "_fields"):
        return {**schema_of(hint), "x-python-type": f"namedtuple({', '.join(origin._fields)})"}
    is_standard = origin.__module__ in ("builtins", "collections", "collections.abc")
    if args and is_standard and issubclass(origin, _SEQUENCES) and not issubclass(origin, collections.abc.Mapping):
        if origin is not tuple or args[-1] is Ellipsis:
            return {"type": "array", "items": result_schema(args[0], within)}
    return schema_of(hint)


def _fields(cls: Any) -> dict[str, Any] | None:
    """By the names that attributes have: without aliases and what pydantic excludes, and with what it computes."""
    if is_pydantic(cls) or hasattr(cls, "__pydantic_fields__"):
        fields = cls.model_fields if is_pydantic(cls) else cls.__pydantic_fields__
        hints = {name: field.annotation for name, field in fields.items() if not field.exclude}
        for name, computed in cls.__pydantic_decorators__.computed_fields.items():
            hints[name] = _hints(computed.func).get("return", Any)
        return hints
    if dataclasses.is_dataclass(cls):
        names = [field.name for field in dataclasses.fields(cls)]
    elif hasattr(cls, "__attrs_attrs__"):
        names = [field.name for field in cls.__attrs_attrs__]
    elif hasattr(cls, "__required_keys__"):
        names = list(cls.__annotations__)
    else:
        return None
    hints = _hints(cls)
    return {name: hints.get(name, Any) for name in names}


def _hints(owner: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(owner, localns={getattr(owner, "__name__", ""): owner})
    except (NameError, TypeError):
        written = getattr(owner, "__annotations__", {})
        return {name: hint for name, hint in written.items() if not isinstance(hint, str)}
