"""Writes tools' results and variables for code or a model, and notes what they lose on the way."""

from __future__ import annotations

import array
import contextlib
import enum
import io
import itertools
from collections import abc
from typing import Any

from .. import _native
from .._imports import guest
from . import whole_text
from .fields import (
    attributes_of_container,
    declared_fields,
    fields_of,
    is_secret,
    names_of,
    per_class,
    struct_fields,
    text_of,
)

_codec, _objects, _records, _tables = map(guest, ("values", "objects", "records", "tables"))

#: The most items that a container of an unknown class is asked for.
MAX_LISTED = 1_000_000
_MAX_FILE = 16 << 20
NO_RESULT = object()


class HostEncoder(_codec.Encoder):  # type: ignore[name-defined, misc]
    """`result` is the value if a tool returned it. `imports` and `is_for_model` are those of `Values`."""

    def __init__(self, objects: Any, result: Any, imports: abc.Collection[str] | None, is_for_model: bool) -> None:
        super().__init__(objects)
        self._result, self._imports, self._is_for_model = result, imports, is_for_model
        #: Each goes on from "The result of `tool`", and comes with whether the model must hear it too.
        self.losses: dict[str, bool] = {}

    def _lose(self, value: Any, what: str, *, tell_model: bool = False) -> None:
        verb = "is" if value is self._result or self.depth == 0 else "holds"
        self.losses[f"{verb} an object of the class {type(value).__name__}, {what}"] = tell_model

    def _linked(self, value: Any, data: Any, **more: Any) -> Any:
        """`data`, which goes back as `value` itself."""
        self.depth += 1
        self.open_objects.append(id(value))
        form = self.encode(data)
        self.open_objects.pop()
        self.depth -= 1
        if form is None or type(form) is bool or (type(form) is dict and "$" in form):
            return form
        return {"$": "record", "type": type(value).__name__, "ref": self.objects.remember(value), "v": form, **more}

    def text(self, value: str) -> Any:
        form = super().text(value)
        if self._is_for_model and type(form) is dict:
            form["text"] = value.encode("utf-8", "backslashreplace").decode()
        return form

    def typed(self, value: Any) -> Any:
        if is_secret(value):
            if text_of(value) is not None:
                self._lose(value, "which arrives empty because it has a password in it")
            return self._record(value, {})
        if (text := text_of(value)) is not None and not _objects.exposed(value):
            return self._linked(value, text)
        if (package := _tables.package_of(value)) is not None:
            return self._table(value, package)
        if self._is_for_model and "numpy.floating" in names_of(type(value)) and value.itemsize < 8:
            # Widened, a float32 of 0.1 would read 0.10000000149011612.
            return self.encode(float(str(value)))
        form = super().typed(value)
        if self._is_for_model and type(form) is dict and (text := whole_text.of(value, form)) is not None:
            form["text"] = text
        return form

    def standard(self, value: Any) -> Any:
        if (fields := struct_fields(value)) is not None:
            return self._named_tuple(value, fields)
        if isinstance(value, list | dict) and (names := attributes_of_container(value)):
            self._lose(value, f"which arrives without its attributes ({', '.join(names[:10])}): put them in a dict")
        return super().standard(value)

    def _named_tuple(self, value: Any, fields: dict[str, Any]) -> Any:
        named = {"type": type(value).__name__, "names": list(fields), "ref": self.objects.remember(value)}
        return {"$": "tuple", "v": self.each(fields.values(), 2), **named}

    def _table(self, table: Any, package: str) -> Any:
        if self._is_for_model:
            return self._linked(table, whole_text.of_table(table))
        if self._imports is None:
            return _tables.encode(self, table)
        if {package, "*"} & {name.partition(".")[0] for name in self._imports}:
            return _tables.encode_for_guest(self, table)
        why = f"because the code may not import {package}"
        if _tables.cells_in(table) > MAX_LISTED:
            self._lose(table, f"which arrives empty {why}, and it has over {MAX_LISTED:,} cells", tell_model=True)
            return self._record(table, {})
        is_column = _tables.is_column(table)
        self._lose(table, f"which arrives as a list{'' if is_column else ' of dicts'} {why}", tell_model=True)
        return self._linked(table, _tables.as_rows(_tables.lists_of(table), is_column))

    def object(self, value: Any) -> Any:
        cls, names = type(value), names_of(type(value))
        if isinstance(value, enum.Enum):
            is_scalar = type(value.value) in (str, int, float, bool, type(None))
            return self._linked(value, value.value if is_scalar else value.name, member=value.name)
        if "sqlite3.Row" in names:
            return self._linked(value, dict(zip(_objects.unique(value.keys()), value, strict=True)), traits=["row"])
        if "sqlalchemy.Row" in names:
            return self._named_tuple(value, dict(zip(_objects.unique(value._fields), value, strict=True)))
        if "polars.LazyFrame" in names:
            self._lose(value, "which arrives empty because it has no rows yet: call collect() on it", tell_model=True)
            return self._record(value, {})
        if "pyarrow.Scalar" in names:
            return self.encode(value.as_py())
        if getattr(cls, "__pydantic_root_model__", False):
            return self._linked(value, value.root)

        fields, unread = ({}, {}) if isinstance(value, io.IOBase) else fields_of(value)
        if unread:
            why = ": read them before its session closes" if "DetachedInstanceError" in unread.values() else ""
            failures = ", ".join(sorted(set(unread.values())))
            self._lose(value, f"whose {', '.join(unread)} could not be read ({failures}){why}", tell_model=True)
        if id(value) in self.open_objects or _objects.exposed(value):
            return self._record(value, fields)
        if _objects.is_too_deep(self):
            self._lose(value, "which is nested so deeply that only its numbers and texts arrive", tell_model=True)
            return self._record(value, fields)
        if declared_fields(cls) is None:
            if (contents := self._contents(value, bool(fields))) is not None:
                return self._linked(value, contents)
            if value is self._result and fields and (properties := _properties(cls)):
                self._lose(value, f"which arrives without its properties ({', '.join(properties[:10])})")
            if value is self._result and not fields and (text := _own_text(value)) is not None:
                self._lose(value, "which has no public fields and so arrives as its text")
                return self._linked(value, text)
            if isinstance(value, abc.Iterator | abc.AsyncIterator):
                self._lose(value, "which arrives empty because reading it would use it up: pass its contents")
                return self._record(value, {name: each for name, each in fields.items() if _native.is_plain(each)})
        if not fields and not unread:
            self._lose(value, "which arrives empty because it has no public fields")
        return self._record(value, fields)

    def _record(self, value: Any, fields: dict[str, Any]) -> Any:
        form = _objects.encode_object(self, value, fields)
        traits = _traits(type(value))
        # As keys of a dict, two that differ only in what stays behind must not become one.
        if "distinct" not in traits and type(value).__hash__ is not None:
            hides_data = not fields or len(fields) < len(declared_fields(type(value)) or _objects.stored_fields(value))
            traits += ("distinct",) * hides_data
        return {**form, "traits": list(traits)} if traits else form

    def _contents(self, value: Any, has_fields: bool) -> Any:
        """What a container holds, or a file that a tool returned. None for anything else."""
        cls = type(value)
        is_sized = hasattr(cls, "__len__") and not hasattr(cls, "shape")
        is_sequence = isinstance(value, abc.Sequence | abc.Set | abc.ValuesView | array.array)
        # One that fails here is still of use to the tools that it is handed to, and the user is told that it is empty.
        with contextlib.suppress(Exception):
            if issubclass(cls, io.IOBase) and value is self._result and value.seekable():
                position = value.tell()
                value.seek(0 if hasattr(value, "getvalue") else position)
                content = value.read(_MAX_FILE + 1)
                value.seek(position)
                return content if len(content) <= _MAX_FILE else None
            if not is_sized or (has_fields and not is_sequence) or isinstance(value, abc.Iterator):
                return None
            if len(value) > MAX_LISTED:
                self._lose(value, f"whose items do not arrive, as there are over {MAX_LISTED:,}", tell_model=True)
            elif hasattr(cls, "keys") and hasattr(cls, "__getitem__"):
                return {key: value[key] for key in value.keys()}
            elif is_sequence or hasattr(cls, "__iter__"):
                return list(itertools.islice(value, len(value)))
        return None


@per_class
def _traits(cls: type) -> tuple[str, ...]:
    """As `Record` describes them. A client's `get` must not turn into a dict's, and give None."""
    own = () if declared_fields(cls) is not None else (name for name in _records.DICT_METHODS if hasattr(cls, name))
    return (*own, "distinct") if cls.__eq__ is object.__eq__ else tuple(own)


def _properties(cls: type) -> list[str]:
    members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
    return [name for name, member in members.items() if isinstance(member, property) and not name.startswith("_")]


def _own_text(value: Any) -> str | None:
    cls: Any = type(value)
    with contextlib.suppress(Exception):
        if cls.__str__ is not object.__str__ or cls.__repr__ is not object.__repr__:
            return str.__str__(str(value))
    return None
