"""What code holds in place of the host's objects. Each goes back as the object itself, unless the code changed it.

Saved state names `Record`, `named_tuple` and the other classes here, with their arguments.
"""

from __future__ import annotations

import sys

from .objects import describe
from .steps import STEP

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Sequence
    from typing import Any

    from .values import Decoder, Encoder

METHOD_TOOL = "_call_method"
# Set in the guest, to call a tool by name.
call_tool: Any = None


class Linked:
    """Data that came from the object with this reference."""

    __slots__ = ()
    _type = "object"
    _reference: str | None = None
    _received: Any = None

    def _link(self, kind: str, reference: str | None) -> None:
        received = _parts(self, is_new=True) if reference else None
        for name, value in (("_type", kind), ("_reference", reference), ("_received", received)):
            object.__setattr__(self, name, value)

    def _original(self) -> str | None:
        """The reference, as long as the data is still what came."""
        return self._reference if self._reference and _parts(self, is_new=False) == self._received else None


def _parts(value: Any, is_new: bool) -> Any:
    if isinstance(value, dict):
        return {key: _snapshot(item, is_new) for key, item in dict.items(value)}
    return [_snapshot(item, is_new) for item in value] if isinstance(value, (list, tuple)) else None


def _snapshot(value: Any, is_new: bool) -> Any:
    """Something that no later change to `value` reaches, and that differs after one."""
    kind = type(value)
    if kind is str or kind is int or kind is bytes or value is None:
        return value
    if isinstance(value, Linked):
        return value._reference, value._received if is_new else _parts(value, is_new)
    if isinstance(value, (dict, list, tuple)):
        return kind, _parts(value, is_new)
    if isinstance(value, (set, frozenset)):
        return frozenset(value)
    if getattr(value, "shape", None) or hasattr(value, "getpixel"):
        return kind, _checksum(value)
    return kind, repr(value)


def _checksum(value: Any) -> object:
    """For arrays, frames and images, whose repr leaves most of them out."""
    from zlib import crc32

    from .values import encode

    try:
        form, buffers = encode(value)
    except ValueError:
        return repr(value)  # It is too large to go back as data.
    return [crc32(data) for data in (ascii({**form, "text": None}).encode(), *buffers)]


class Record(Linked, dict):  # type: ignore[type-arg]
    """The fields of an object, as a dict and as attributes.

    Its `traits` may hold "row" (a position also names a field), "distinct" (equal fields do not make it equal to
    another record), and the names of dict methods that mean something else on the object.
    """

    __slots__ = ("_methods", "_received", "_reference", "_traits", "_type")
    _methods: Sequence[str]
    _traits: Sequence[str]

    def __init__(
        self,
        kind: Any = (),
        reference: Any = None,
        methods: Any = (),
        fields: Any = None,
        traits: Any = (),
        /,
        **more: Any,
    ) -> None:
        if fields is None:
            # Libraries rebuild a mapping as `type(mapping)(pairs)`.
            kind, fields = "dict", kind
        dict.__init__(self, fields, **more)
        object.__setattr__(self, "_methods", methods)
        object.__setattr__(self, "_traits", traits)
        self._link(kind, reference)

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        if name in self._methods:
            return lambda *args, **kwargs: self._call(name, list(args), kwargs)
        usable = ", ".join([*map(str, self), *(f"{method}()" for method in self._methods)]) or "nothing"
        raise AttributeError(f"this {self._type} is a copy without {name!r}; it has: {usable}")

    def _call(self, method: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if not self._original():
            raise ValueError(
                f"this {self._type} was changed or copied, so {method}() would not act on it: get it again"
            )
        return call_tool(METHOD_TOOL, {"target": self, "method": method, "args": args, "kwargs": kwargs})

    def __missing__(self, key: Any) -> Any:
        if "row" in self._traits and isinstance(key, int):
            return list(dict.values(self))[key]
        raise KeyError(key)

    def __setattr__(self, name: str, value: object = None) -> None:
        raise AttributeError(f"the attributes of this {self._type} are read-only: change your copy with [{name!r}]")

    __delattr__ = __setattr__

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        return dict(dict.items(self))

    def __bool__(self) -> bool:
        return len(self) > 0 or self._reference is not None

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Record) and self._reference and other._reference:
            if self._reference == other._reference and self._original() and other._original():
                return True
            if "distinct" in self._traits or self._type != other._type:
                return False
        return dict.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:  # type: ignore[override]
        if "distinct" in self._traits:
            return hash(self._reference)
        return hash(frozenset(item for item in dict.items(self) if isinstance(item[1], (str, int, float))))

    def __reduce__(self) -> tuple[Any, ...]:
        return Record, (self._type, self._original(), self._methods, self.__dict__, self._traits)

    def __copy__(self) -> Record:
        return Record(self._type, None, self._methods, self.__dict__, self._traits)

    def __deepcopy__(self, memo: dict[int, Any]) -> Record:
        from copy import deepcopy

        return Record(self._type, None, self._methods, deepcopy(self.__dict__, memo), self._traits)

    def __repr__(self) -> str:
        if "row" in self._traits or self._type == "dict":
            return dict.__repr__(self)
        return describe(self._type, ((name, repr(field)) for name, field in dict.items(self)), list(self._methods))

    def model_dump(
        self,
        *,
        mode: str = "python",
        include: Collection[str] | None = None,
        exclude: Collection[str] | None = None,
        exclude_none: bool = False,
        **others: Any,
    ) -> Any:
        """Plain dicts and lists, as pydantic's method of this name gives."""
        if asked := [name for name, is_on in others.items() if is_on]:
            raise TypeError(
                f"this {self._type} is a copy, which cannot do `{asked[0]}`: "
                "use only mode, include, exclude and exclude_none"
            )
        if isinstance(include, dict) or isinstance(exclude, dict):
            raise TypeError("`include` and `exclude` take a set of this record's own fields")
        chosen = [name for name in self if (include is None or name in include) and name not in (exclude or ())]
        fields = Record(self._type, None, (), {name: self[name] for name in chosen})
        return _plain(fields, mode == "json", exclude_none)

    def model_dump_json(self, *, indent: int | None = None, **options: Any) -> str:
        import json

        separators = None if indent else (",", ":")
        data = self.model_dump(mode="json", **options)
        return json.dumps(data, indent=indent, separators=separators, ensure_ascii=False)


def _plain(value: Any, is_json: bool, drops_none: bool) -> Any:
    if isinstance(value, dict):
        kept = (item for item in dict.items(value) if not (drops_none and item[1] is None and type(value) is Record))
        return {key: _plain(item, is_json, drops_none) for key, item in kept}
    if isinstance(value, (list, tuple)) or (is_json and isinstance(value, (set, frozenset))):
        items = [_plain(item, is_json, drops_none) for item in value]
        return tuple(items) if isinstance(value, tuple) and not is_json else items
    if not is_json or value is None or isinstance(value, (str, int, float)):
        return value
    return value.isoformat() if hasattr(value, "isoformat") else value.decode() if type(value) is bytes else str(value)


class _SharedName:
    """A method of dict whose name a field or the object's own method may have too.

    `order.items` must be the field, yet `json.dumps` calls `order.items()`. The bytecode that asks tells them apart.
    """

    def __init__(self, name: str) -> None:
        self.name, self.method = name, vars(Record).get(name) or vars(dict)[name]

    def __get__(self, record: Record | None, owner: type | None = None) -> Any:
        name = self.name
        if record is not None and (name in record or name in record._methods or name in record._traits):
            frame = sys._getframe(1)
            is_step = frame.f_code.co_filename.startswith(STEP)
            if name in record:
                if _wants_value(frame, is_step):
                    return record[name]
            elif is_step or name not in ("items", "keys", "values"):
                return record.__getattr__(name)
        return self.method.__get__(record, owner)


def _wants_value(frame: Any, is_step: bool) -> bool:
    from opcode import opname

    operation, argument = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    if opname[operation] == "LOAD_ATTR":
        return sys.version_info < (3, 12) or not argument & 1
    # Else C code asks: for the step, as `getattr` does, or for a library.
    return is_step and opname[operation] != "LOAD_METHOD"


DICT_METHODS = [name for name in vars(dict) if not name.startswith("_")]
for _name in (*DICT_METHODS, "model_dump", "model_dump_json"):
    setattr(Record, _name, _SharedName(_name))


class Text(Linked, str):
    """An address, an enum's value, or any object that came as its text."""


class Integer(Linked, int):
    """An enum's value."""


class Float(Linked, float):
    """An enum's value."""


class Items(Linked, list):  # type: ignore[type-arg]
    """The items of a container, or the rows of a table."""

    def __reduce__(self) -> tuple[Any, ...]:
        return linked, (self._type, self._original(), list(self))

    def __copy__(self) -> list[Any]:
        return list(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> list[Any]:
        from copy import deepcopy

        return deepcopy(list(self), memo)


def linked(kind: str, reference: str | None, data: Any, member: str | None = None) -> Any:
    made: Any = {str: Text, int: Integer, float: Float, list: Items}[type(data)](data)
    made._link(kind, reference)
    if member is not None:
        made.name, made.value = member, data
    return made


def _unlinked(value: Any) -> Any:
    """The data alone, one level deep."""
    if isinstance(value, Record):
        return value.__dict__
    return type(value).__bases__[1](value)


def encode_linked(encoder: Encoder, value: Any) -> Any:
    """Its data goes along for a host that holds no Python objects, such as the journal."""
    if isinstance(value, tuple):
        items = encoder.each(value, 2)
        return {"$": "tuple", "v": items, "type": value._type, "names": list(value._fields), "ref": value._original()}  # type: ignore[attr-defined]
    encoder.depth += 1
    data = encoder.encode(_unlinked(value))
    encoder.depth -= 1
    reference = value._original()
    if reference is None or (type(data) is dict and "$" in data):
        return data
    form = {"$": "record", "type": value._type, "ref": reference, "v": data}
    if data == {}:
        form["text"] = f"{value._type}()"
    elif not isinstance(value, Record) and hasattr(value, "name"):
        form["note"] = "enum"
    return form


def read_record(decoder: Decoder, form: dict[str, Any]) -> object:
    if decoder.objects is not None:
        return decoder.objects.original(decoder, form)
    data = decoder.decode(form["v"])
    if type(data) is not dict:
        return linked(form["type"], form["ref"], data, form.get("member"))
    return Record(form["type"], form["ref"], form.get("methods", ()), data, form.get("traits", ()))


def name_tuple(encoder: Encoder, value: Any) -> dict[str, Any]:
    """What a named tuple adds to the form of a tuple."""
    reference = encoder.objects.remember(value) if encoder.objects else None
    return {"type": type(value).__name__, "names": list(value._fields), "ref": reference}


class _Named(Linked):
    """What a named tuple has besides, as a database's row does: a column may have any name."""

    _fields: tuple[str, ...]

    @property
    def _mapping(self: Any) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    def __getitem__(self: Any, key: Any) -> Any:
        return self._mapping[key] if isinstance(key, str) else tuple.__getitem__(self, key)

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return named_tuple, (self._type, list(self._fields), self._original(), list(self))


_tuple_types: dict[tuple[str, ...], Any] = {}


def named_tuple(kind: str, names: list[str], reference: str | None, items: list[Any]) -> Any:
    from collections import namedtuple

    if (key := (kind, *names)) not in _tuple_types:
        base = namedtuple(kind, names, rename=True)  # type: ignore[misc]
        _tuple_types[key] = type(kind, (_Named, base), {"_type": kind, "_fields": tuple(names)})
    made = _tuple_types[key](*items)
    made._link(kind, reference)
    return made


def read_named_tuple(decoder: Decoder, form: dict[str, Any]) -> object:
    if decoder.objects is None:
        return named_tuple(form["type"], form["names"], form.get("ref"), decoder.decode(form["v"]))
    # `namedtuple` evaluates source built from the names, so the host makes none.
    return decoder.objects.original(decoder, form) if form.get("ref") else tuple(decoder.decode(form["v"]))
