"""The limits and defaults that pydantic's `Field` and `annotated-types` put on a type hint."""

from __future__ import annotations

import inspect
import operator
import typing
from collections.abc import Callable, Iterator
from typing import Any

#: Each limit's attribute, with its keyword in a schema and its test.
_LIMITS: dict[str, tuple[str, Callable[[Any, Any], Any]]] = {
    "gt": ("exclusiveMinimum", operator.gt),
    "ge": ("minimum", operator.ge),
    "lt": ("exclusiveMaximum", operator.lt),
    "le": ("maximum", operator.le),
    "multiple_of": ("multipleOf", lambda value, step: value % step == 0),
    "min_length": ("min", lambda value, length: len(value) >= length),
    "max_length": ("max", lambda value, length: len(value) <= length),
}
_LENGTHS = {"string": "Length", "array": "Items", "object": "Properties"}
#: pydantic's checkers, by the id of the hint, which is kept beside each since a hint need not be hashable.
_adapters: dict[int, tuple[Any, Any]] = {}


def is_field(value: Any) -> bool:
    """Whether this is what pydantic's `Field` returns."""
    return any(cls.__name__ == "FieldInfo" for cls in type(value).__mro__)


def default_of(parameter: inspect.Parameter, hint: Any = None) -> Any:
    """The parameter's default, or `empty`. One that is made anew for each call stays a `Field`."""
    fields = [each for each in (*getattr(hint, "__metadata__", ()), parameter.default) if is_field(each)]
    if parameter.default is not parameter.empty and not is_field(parameter.default):
        return parameter.default
    field = next((field for field in reversed(fields) if not field.is_required()), None)
    return parameter.empty if field is None else field if field.default_factory else field.default


def value_of(default: Any) -> Any:
    return default.default_factory() if is_field(default) else default


def notes_of(hint: Any) -> list[Any]:
    """What the two libraries add to a hint, with groups of notes taken apart."""
    return list(_single_notes(getattr(hint, "__metadata__", ())))


def _single_notes(notes: Any) -> Iterator[Any]:
    for note in notes:
        if is_field(note):
            yield from _single_notes(note.metadata)
        elif getattr(note, "__is_annotated_types_grouped_metadata__", False):
            yield from _single_notes(note)
        elif _package(note) in ("annotated_types", "pydantic") or hasattr(note, "__get_pydantic_core_schema__"):
            yield note


def _package(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def add_limits(schema: dict[str, Any], hint: Any) -> None:
    """Writes into `schema` those of the hint's limits that it has words for."""
    kinds = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    for note in notes_of(hint):
        if isinstance(pattern := getattr(note, "pattern", None), str):
            schema["pattern"] = pattern
        for attribute, (keyword, _) in _LIMITS.items():
            limit = getattr(note, attribute, None)
            # In floats, 0.3 is no multiple of 0.1.
            if type(limit) is int or (type(limit) is float and keyword != "multipleOf" and limit - limit == 0):
                suffixes = [_LENGTHS[kind] for kind in kinds if kind in _LENGTHS] if len(keyword) == 3 else [""]
                schema.update({keyword + suffix: limit for suffix in suffixes})


def check_limits(hint: Any, value: Any) -> Any:
    """`value` as the hint's validators leave it. A schema cannot hold a date or a Decimal to its limits."""
    notes = notes_of(hint)
    if any(map(is_field, hint.__metadata__)) or any(_package(note) != "annotated_types" for note in notes):
        if notes and id(hint) not in _adapters:
            from pydantic import ConfigDict, TypeAdapter

            # A tuple, since a model or a dataclass at the top would refuse the config.
            inner: Any = typing.Annotated[(hint.__origin__, *notes)]
            _adapters[id(hint)] = hint, TypeAdapter(tuple[inner], config=ConfigDict(arbitrary_types_allowed=True))
        return _validate(_adapters[id(hint)][1], value) if notes else value
    for note in notes if value is not None else ():
        limits = [
            (test, limit) for name, (_, test) in _LIMITS.items() if (limit := getattr(note, name, None)) is not None
        ]
        if not all(test(value, limit) for test, limit in limits) or not _meets(note, value):
            raise ValueError(f"{value!r} does not meet {note!r}")
    return value


def _validate(adapter: Any, value: Any) -> Any:
    from pydantic import ValidationError

    try:
        return adapter.validate_python((value,))[0]
    except ValidationError as error:
        raise ValueError("; ".join(each["msg"] for each in error.errors()[:5])) from None


def _meets(note: Any, value: Any) -> bool:
    if type(note).__name__ == "Timezone":
        return value.tzinfo is not None if note.tz is ... else str(value.tzinfo) == str(note.tz)
    return bool(note.func(value)) if hasattr(note, "func") else True
