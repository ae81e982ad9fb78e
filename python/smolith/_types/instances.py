"""Plain data, as a model writes it, turned into the instances that a type hint promises."""

from __future__ import annotations

import collections.abc
import enum
import typing
from collections.abc import Callable
from typing import Any

from .schemas import fields_of, is_pydantic, is_union, known_name, unwrap


def builder_for(hint: Any) -> Callable[[Any], Any] | None:
    """A function that gives a value the type `hint`, or None if plain data has it already."""
    return None if _is_plain(hint) else lambda value: build(hint, value)


def _is_plain(hint: Any) -> bool:
    hint = unwrap(hint)
    origin = typing.get_origin(hint) or hint
    if origin is typing.Literal:
        return not any(isinstance(arg, enum.Enum) for arg in typing.get_args(hint))
    if is_union(hint) or origin in (list, dict):
        return all(map(_is_plain, typing.get_args(hint)))
    return origin in (str, int, float, bool, type(None), Any)


def build(hint: Any, value: Any) -> Any:
    """`value` as an instance of `hint`. Raises ValueError or TypeError, with the reason, if it cannot be one."""
    hint = unwrap(hint)
    origin, args = typing.get_origin(hint) or hint, typing.get_args(hint)
    if is_union(hint):
        return _build_any(args, value)
    if origin is typing.Literal:
        for arg in args:
            if value == arg or (isinstance(arg, enum.Enum) and value == arg.value):
                return arg
        raise ValueError(f"{value!r} is not one of {list(args)}")
    if origin is Any or not isinstance(origin, type):
        return value
    if (fields := fields_of(origin)) is not None:
        return _build_record(origin, fields, value)
    if args and issubclass(origin, collections.abc.Iterable):
        return _build_collection(origin, args, value)
    if getattr(origin, "_is_protocol", False) or type(value) is origin:
        return value
    if is_pydantic(origin):
        return typing.cast(Any, origin).model_validate(value)
    return _build_scalar(origin, value)


def _build_any(options: tuple[Any, ...], value: Any) -> Any:
    if type(value) in options:
        return value
    reasons = []
    for option in options:
        try:
            return build(option, value)
        except (TypeError, ValueError) as error:
            reasons.append(str(error))
    raise ValueError("; or ".join(reasons))


def _build_record(cls: Any, fields: dict[str, tuple[Any, bool]], value: Any) -> Any:
    if not issubclass(cls, dict) and isinstance(value, cls):
        return value
    if issubclass(cls, tuple) and isinstance(value, list | tuple):
        value = dict(zip(fields, value, strict=False))
    if not isinstance(value, dict):
        raise TypeError(f"{cls.__name__} needs a dict with the keys {list(fields)}, not {type(value).__name__}")
    if missing := [name for name, (_, required) in fields.items() if required and name not in value]:
        raise ValueError(f"{cls.__name__} lacks {missing}")
    built = {}
    for name, field in value.items():
        try:
            built[name] = build(fields[name][0], field) if name in fields else field
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name}: {error}") from error
    return cls(**built)


def _build_collection(origin: type, args: tuple[Any, ...], value: Any) -> Any:
    if issubclass(origin, collections.abc.Mapping) and isinstance(value, dict) and len(args) == 2:
        # JSON's keys are always text.
        read_key = (lambda key: int(key)) if args[0] is int else (lambda key: build(args[0], key))
        return {read_key(key): build(args[1], each) for key, each in value.items()}
    if issubclass(origin, collections.abc.Mapping) or not isinstance(value, list | tuple | set | frozenset):
        return _build_scalar(origin, value)
    if origin is tuple and args[-1] is not Ellipsis:
        if len(value) != len(args):
            raise ValueError(f"expected {len(args)} items, not {len(value)}")
        return tuple(map(build, args, value))
    items = [build(args[0], each) for each in value]
    return origin(items) if origin in (tuple, set, frozenset) else items


def _build_scalar(cls: Any, value: Any) -> Any:
    if isinstance(value, cls):
        return value
    name = known_name(cls) or ""
    if issubclass(cls, enum.Enum):
        is_name = isinstance(value, str) and value in cls.__members__
        return cls[value] if is_name and value not in [each.value for each in cls] else cls(value)
    if name == "datetime.timedelta":
        return cls(seconds=value)
    if name.startswith("datetime."):
        text = str(value)
        return cls.fromisoformat(text[:-1] + "+00:00" if text.endswith("Z") else text)
    if name in ("decimal.Decimal", "uuid.UUID", "pathlib.PurePath"):
        try:
            return cls(str(value))
        except ArithmeticError:
            raise ValueError(f"{value!r} is not a number") from None
    if cls in (tuple, set, frozenset, list) and isinstance(value, list | tuple | set | frozenset):
        return cls(value)
    if (cls is float and type(value) is int) or (cls is int and type(value) is float and value.is_integer()):
        return cls(value)
    if cls in (str, int, float, bool, list, dict, tuple, set, frozenset, type(None)):
        raise TypeError(f"expected {cls.__name__}, not {type(value).__name__}")
    return value
