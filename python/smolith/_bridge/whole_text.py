"""Arrays and tables written out, for a model that has no code to look into them."""

from __future__ import annotations

import csv
import io
from typing import Any

from .._imports import guest

#: Several times what an observation holds by default.
_CELLS = 100_000
_BYTES = 1 << 20


def of(value: Any, form: dict[str, Any]) -> str | None:
    """The text to replace the short description in `form`, if that leaves something out."""
    tag, kind = form.get("$"), form.get("kind")
    if isinstance(value, bytes | bytearray) and tag != "media" and len(value) <= _BYTES:
        try:
            return repr(bytes(value).decode())
        except UnicodeDecodeError:
            return None
    if not hasattr(value, "shape"):
        return None
    if tag == "ndarray":
        return _of_array(value)
    if tag == "pandas" and kind in ("index", "array"):
        return _heading(value, len(value), _CELLS, "items") + str(value[:_CELLS].tolist())
    if tag == "pandas" and kind in ("frame", "series"):
        frame = value if kind == "frame" else value.to_frame("value" if value.name is None else value.name)
        rows = _CELLS // max(frame.shape[1], 1) + 1
        has_labels = frame.index.name is not None or not frame.index.equals(frame.reset_index(drop=True).index)
        return _heading(value, len(frame), rows, "rows") + frame.iloc[:rows].to_csv(
            index=has_labels, lineterminator="\n"
        )
    return None


def of_table(table: Any) -> str:
    """A table of polars or Arrow."""
    tables, text = guest("tables"), io.StringIO()
    rows = _CELLS // max(len(tables.columns_of(table)), 1) + 1
    lists = tables.lists_of(table.slice(0, rows))
    csv.writer(text, lineterminator="\n").writerows([list(lists), *zip(*lists.values(), strict=True)])
    return _heading(table, len(table), rows, "rows") + text.getvalue()


def _of_array(array: Any) -> str:
    shown = array if array.size <= _CELLS else array.ravel()[:_CELLS]
    heading = (f"Shape {array.shape}. " + _heading(array, array.size, _CELLS, "items")) * (array.size > 100)
    fields = f"Each item is ({', '.join(array.dtype.names)}).\n" if array.dtype.names else ""
    return f"{heading}{fields}{_readable(shown).tolist()}"


def _readable(array: Any) -> Any:
    """As Python's values, dates would be counts of nanoseconds, and short floats would gain digits."""
    if array.dtype.names:
        columns = {name: _readable(array[name]) for name in array.dtype.names}
        records = array.astype([(name, each.dtype, array.dtype[name].shape) for name, each in columns.items()])
        for name, column in columns.items():
            records[name] = column
        return records
    if array.dtype.kind == "f" and array.dtype.itemsize < 8:
        return array.astype(str).astype(float)
    return array.astype(str) if array.dtype.kind in "mM" else array


def _heading(value: Any, count: int, shown: int, what: str) -> str:
    rest = f", of which only the first {shown} follow" if count > shown else ""
    return f"{type(value).__name__} of {count} {what}{rest}:\n"
