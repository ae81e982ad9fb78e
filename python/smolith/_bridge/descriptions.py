"""Describes the very objects that a tool will get, for the schema, the approver, the events and the journal."""

from __future__ import annotations

import enum
import functools
from collections.abc import Iterable
from typing import Any

from .. import _native
from .._imports import guest
from .._types.instances import LostObject
from .._types.schemas import is_pydantic
from .values import Values

_SHOWN_CELLS = 2000
_SHOWN_COLUMNS = 100
_SHOWN_CHARACTERS = 500


def describe(value: Any, values: Values, hinted: tuple[type, ...] = ()) -> Any:
    """The value for Rust, with nothing in it that a guest wrote. Instances of the `hinted` classes need no check."""
    if _native.is_plain(value):
        return value
    encoder = _describer()(values.objects)
    encoder.hinted = hinted
    try:
        form = encoder.encode(value)
    except ValueError as error:
        # Code that runs in this process can pass what would not cross a sandbox.
        encoder.buffers = []
        form = encoder.record(value, {}, f"not shown, as {error}")
    return _native.Encoded(form, [bytes(each) for each in encoder.buffers])


@functools.cache
def _describer() -> Any:
    codec, objects = guest("values"), guest("objects")

    class Describer(codec.Encoder):  # type: ignore[name-defined, misc]
        hinted: tuple[type, ...]

        def typed(self, value: Any) -> Any:
            if isinstance(value, enum.Enum):
                return self.encode(value.value if isinstance(value.value, str | int | float | None) else value.name)
            if isinstance(value, LostObject):
                fits = value._is_whole and value._kind in [cls.__name__ for cls in self.hinted]
                form = self.record(value, value, "only its public fields outlived its process")
                return {**form, "type": value._kind, "fits": fits}
            if is_pydantic(type(value)):
                if getattr(value, "__pydantic_root_model__", False):
                    return self.encode(value.root)
                return self.record(value, _pydantic_fields(value), "")
            form = super().typed(value)
            tag = form.get("$") if isinstance(form, dict) else None
            if tag == "record":
                is_whole = form["v"] and len(form["v"]) == len(objects.stored_fields(value))
                form["note"] = "" if is_whole else "it may hold more than is shown"
            elif tag == "pandas" and form["kind"] == "table":
                form["text"] = _columns(value)
            elif tag in ("ndarray", "pandas") and hasattr(value, "shape"):
                form["text"] = _table(value) if tag == "pandas" and hasattr(value, "index") else _array(value)
            return {**form, "fits": True} if tag in ("record", "tuple") and isinstance(value, self.hinted) else form

        def record(self, value: Any, fields: dict[str, Any], note: str) -> dict[str, Any]:
            named = {name: field for name, field in fields.items() if name != "$"}
            return {
                "$": "record",
                "type": type(value).__name__,
                "ref": self.objects.remember(value),
                "v": dict(zip(named, self.each(named.values(), 2), strict=True)),
                "note": note,
                "fits": isinstance(value, self.hinted),
            }

    return Describer


def _pydantic_fields(model: Any) -> dict[str, Any]:
    """By the names of the model's schema. An address or a URL keeps its data private, so it goes as its text."""
    aliases = {name: field.validation_alias for name, field in type(model).model_fields.items()}
    return {alias if isinstance(alias := aliases.get(name), str) else name: _as_text(field) for name, field in model}


def _as_text(field: Any) -> Any:
    if type(field) in (list, tuple):
        return type(field)(map(_as_text, field))
    is_address = type(field).__module__ in ("ipaddress", "pydantic.networks", "pydantic_core._pydantic_core")
    return str(field) if is_address else field


def _array(array: Any) -> str:
    first = (
        array.ravel()[:_SHOWN_CELLS] if array.ndim > 1 else array.reshape(1) if not array.ndim else array[:_SHOWN_CELLS]
    )
    heading = f"{type(array).__name__} of shape {array.shape}, {array.dtype}"
    return f"{heading}: [{_cells(first.tolist())}]{_left_out(array.size - len(first), 'items')}"


def _table(table: Any) -> str:
    """Every digit of each cell, whatever pandas' display options say."""
    frame = table if hasattr(table, "columns") else table.to_frame(table.name)
    (rows, columns), width = frame.shape, min(frame.shape[1], _SHOWN_COLUMNS)
    shown = frame.iloc[: _SHOWN_CELLS // max(width, 1), :width]
    lines = [f"{type(table).__name__} of {rows} rows and {columns} columns: {_cells(shown.columns)}"]
    lines += (f"{_cells(row[:1])}: {_cells(row[1:])}" for row in shown.itertuples(name=None))
    return "\n".join(lines) + _left_out(rows - len(shown), "rows") + _left_out(columns - width, "columns")


def _columns(table: Any) -> str:
    """A table of polars or Arrow."""
    tables = guest("tables")
    names = list(tables.columns_of(table))
    width = min(len(names), _SHOWN_COLUMNS)
    lists = list(tables.lists_of(table.slice(0, _SHOWN_CELLS // max(width, 1))).values())[:width]
    lines = [f"{type(table).__name__} of {len(table)} rows and {len(names)} columns: {_cells(names[:width])}"]
    lines += map(_cells, zip(*lists, strict=True))
    return "\n".join(lines) + _left_out(len(table) + 1 - len(lines), "rows") + _left_out(len(names) - width, "columns")


def _cells(cells: Iterable[Any]) -> str:
    texts = (repr(cell.item() if type(cell).__module__ == "numpy" else cell) for cell in cells)
    return ", ".join(
        text[:_SHOWN_CHARACTERS] + _left_out(len(text) - _SHOWN_CHARACTERS, "characters").replace("\n", " ")
        for text in texts
    )


def _left_out(count: int, what: str) -> str:
    return f"\n({count} more {what} are not shown)" if count > 0 else ""


def load(encoded: Any, values: Values, lost: list[LostObject], is_hosts: bool) -> Any:
    """As `Values.load`, but an object that is gone arrives as its fields, and is added to `lost`.

    If the description `is_hosts`, it can be believed where it says that the fields are all of the object.
    """
    if type(encoded) is not _native.Encoded:
        return encoded

    def stand_in(form: dict[str, Any], fields: Any) -> Any:
        if form["$"] == "tuple":
            return (
                guest("records").named_tuple(form["type"], form["names"], None, fields) if is_hosts else tuple(fields)
            )
        if not isinstance(fields, dict):
            if form.get("note") == "enum":
                return fields
            raise ValueError("it refers to an object that the host no longer holds; get the object again")
        lost.append(LostObject(fields, str(form.get("type")), is_hosts and not form.get("note")))
        return lost[-1]

    return values.load(encoded, stand_in)
