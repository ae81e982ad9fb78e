"""polars and Arrow tables and columns.

They go to the guest in Arrow's own format. They come back as lists, so that no native parser reads what code wrote.
"""

from __future__ import annotations

import io

from .objects import unique
from .values import MAX_ITEMS, is_instance, may_import, shorten

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .values import Decoder, Encoder

_CLASSES = {"polars": ("DataFrame", "Series"), "pyarrow": ("Table", "RecordBatch", "Array", "ChunkedArray")}
# A table up to this size also goes as lists, for a guest that turns out to lack the package.
_LISTED = 10_000
_POLARS_TYPES = (
    "Int8 Int16 Int32 Int64 Int128 UInt8 UInt16 UInt32 UInt64 Float32 Float64 Boolean String Binary Null Date Time "
    "Categorical Datetime Duration Decimal Enum List"
).split()


def package_of(value: object) -> str | None:
    """The package, if this is one of its tables or columns."""
    found = (package for package, names in _CLASSES.items() if any(is_instance(value, package, name) for name in names))
    return next(found, None)


def is_column(table: Any) -> bool:
    return not hasattr(table, "columns")


def columns_of(table: Any) -> dict[str, Any]:
    if is_column(table):
        return {getattr(table, "name", ""): table}
    if package_of(table) == "polars":
        return dict(zip(unique(table.columns), table.get_columns(), strict=True))
    return dict(zip(unique(table.column_names), table.columns, strict=True))


def lists_of(table: Any) -> dict[str, list[Any]]:
    read = "to_list" if package_of(table) == "polars" else "to_pylist"
    return {name: getattr(column, read)() for name, column in columns_of(table).items()}


def cells_in(table: Any) -> int:
    return len(table) * len(columns_of(table))


def as_rows(lists: dict[str, list[Any]], is_one_column: bool) -> list[Any]:
    """A dict for each row, or the items of a lone column."""
    if is_one_column:
        return next(iter(lists.values()))
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def _described(table: Any) -> dict[str, Any]:
    # The host treats every kind of frame alike, under one tag.
    form = {"$": "pandas", "kind": "table", "package": package_of(table), "is_column": is_column(table)}
    return {**form, "text": f"{form['package']} {type(table).__name__}\n{shorten(repr(table), 3000)}"}


def encode(encoder: Encoder, table: Any) -> dict[str, Any]:
    if cells_in(table) > MAX_ITEMS:
        raise ValueError(f"the table has over {MAX_ITEMS:,} cells: pass a part of it, or a file")
    columns = []
    for (name, column), items in zip(columns_of(table).items(), lists_of(table).values(), strict=True):
        form: dict[str, Any] = {"name": name, "items": encoder.each(items, 4)}
        if package_of(table) == "pyarrow":
            form["type"] = [str(column.type), getattr(column.type, "unit", None), getattr(column.type, "tz", None)]
        else:
            form["type"] = _name_polars_type(column.dtype)
            if getattr(column.dtype, "time_unit", None) == "ns" or form["type"] == ["Time"]:
                form["nanoseconds"] = column.to_physical().to_list()
        columns.append(form)
    return {**_described(table), "columns": columns}


def encode_for_guest(encoder: Encoder, table: Any) -> dict[str, Any]:
    file = io.BytesIO()
    if package_of(table) == "polars":
        (table.to_frame() if is_column(table) else table).write_ipc_stream(file)
    else:
        import pyarrow as pa

        whole = pa.table([table], names=[""]) if is_column(table) else table
        with pa.ipc.new_stream(file, whole.schema) as writer:
            writer.write(whole)
    form = encode(encoder, table) if cells_in(table) <= _LISTED else _described(table)
    assert encoder.objects is not None
    return {**form, **encoder.buffer("pandas", file.getvalue()), "ref": encoder.objects.remember(table)}


def decode(decoder: Decoder, form: dict[str, Any]) -> Any:
    if decoder.objects is not None and "buf" in form:
        return decoder.objects.original(decoder, form)
    is_polars = form["package"] == "polars"
    package = "polars" if is_polars else "pyarrow"
    try:
        if may_import(package):
            return (_read_polars if is_polars else _read_arrow)(decoder, form)
    except ImportError:
        pass
    except BaseException as error:
        # polars' panic is no Exception.
        raise ValueError(str(error)) if type(error).__name__ == "PanicException" else error from None
    if "columns" not in form:
        raise ValueError(f"the table needs {package}, which is not installed in the sandbox")
    if decoder.objects is None:
        print(f"[{package} cannot be imported here, so its table arrives as a list.]")
    return as_rows({each["name"]: decoder.decode(each["items"]) for each in form["columns"]}, form["is_column"])


def _name_polars_type(dtype: Any) -> list[Any] | None:
    """The class and its arguments, or None if the items must tell."""
    name = type(dtype).__name__
    if name == "List":
        return [name, inner] if (inner := _name_polars_type(dtype.inner)) else None
    if name == "Enum":
        return [name, dtype.categories.to_list()]
    arguments = [getattr(dtype, key) for key in ("time_unit", "time_zone", "precision", "scale") if hasattr(dtype, key)]
    return [name, *arguments] if name in _POLARS_TYPES else None


def _polars_type(named: list[Any] | None) -> Any:
    import polars as pl

    if named is None or named[0] not in _POLARS_TYPES:
        return None
    return pl.List(_polars_type(named[1])) if named[0] == "List" else getattr(pl, named[0])(*named[1:])


def _read_polars(decoder: Decoder, form: dict[str, Any]) -> Any:
    import polars as pl

    def read(column: dict[str, Any]) -> Any:
        name, dtype = str(column["name"]), _polars_type(column["type"])
        if "nanoseconds" in column:
            return pl.Series(name, list(column["nanoseconds"]), pl.Int64).cast(dtype)
        return pl.Series(name, decoder.decode(list(column["items"])), dtype)

    if "buf" in form:
        frame = pl.read_ipc_stream(io.BytesIO(decoder.buffer(form)))
    else:
        frame = pl.DataFrame([read(column) for column in form["columns"]])
    return frame.to_series() if form["is_column"] else frame


def _read_arrow(decoder: Decoder, form: dict[str, Any]) -> Any:
    import pyarrow as pa

    def read(column: dict[str, Any]) -> Any:
        name, unit, zone = column["type"]
        try:
            kind = pa.timestamp(unit, zone) if zone else pa.type_for_alias(name)
        except ValueError:
            kind = None  # It has parameters, so the items must tell.
        return pa.array(decoder.decode(list(column["items"])), kind)

    if "buf" in form:
        table = pa.ipc.open_stream(bytes(decoder.buffer(form))).read_all()
    else:
        table = pa.table(list(map(read, form["columns"])), names=[str(each["name"]) for each in form["columns"]])
    return table.column(0) if form["is_column"] else table
