"""Objects with no form of their own: the host's cross as records, the guest's as their fields or repr."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .values import Decoder, Encoder

METHOD_TOOL = "_call_method"
# Set in the guest, to call a tool by name.
call_tool: Any = None


class Objects:
    """The host objects that one sandbox has been shown, each under a reference that cannot be guessed."""

    def __init__(self) -> None:
        self._by_reference: dict[str, object] = {}
        self._references: dict[int, str] = {}

    def remember(self, value: object) -> str:
        reference = self._references.setdefault(id(value), os.urandom(16).hex())
        self._by_reference[reference] = value
        return reference

    def original(self, decoder: Decoder, form: dict[str, Any]) -> object:
        if form.get("ref") in self._by_reference:
            return self._by_reference[form["ref"]]
        if decoder.stand_in is None:
            raise ValueError("it refers to an object that the host does not hold; get the object again")
        return decoder.stand_in(form, decoder.decode(form["v"]))

    def call(self, target: object, method: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """Runs a method for the guest, if the object's class exposes it."""
        if id(target) not in self._references or method not in _exposed(target):
            raise AttributeError(f"{type(target).__name__} does not expose the method {method!r}")
        return getattr(target, method)(*args, **kwargs)


class Record:
    """A read-only view of an object that stays on the host."""

    __slots__ = ("__dict__", "_methods", "_reference", "_type")
    _type: str
    _reference: str
    _methods: list[str]

    def __init__(self, kind: str, reference: str, methods: list[str], fields: dict[str, Any]) -> None:
        for name, value in (("_type", kind), ("_reference", reference), ("_methods", methods)):
            object.__setattr__(self, name, value)
        self.__dict__.update(fields)

    def __getattr__(self, name: str) -> Any:
        if name in self._methods:
            return lambda *args, **kwargs: call_tool(
                METHOD_TOOL, {"target": self, "method": name, "args": list(args), "kwargs": kwargs}
            )
        usable = ", ".join([*self.__dict__, *(f"{method}()" for method in self._methods)]) or "nothing"
        raise AttributeError(f"this {self._type} is a read-only copy without {name!r}; it has: {usable}")

    def __getitem__(self, name: str) -> Any:
        if not isinstance(name, str):
            raise TypeError(f"this {self._type} is not a sequence; its fields are {list(self.__dict__)}")
        return self.__dict__[name]

    def __setattr__(self, name: str, value: object = None) -> None:
        raise AttributeError(f"this {self._type} is read-only: keep new values in variables of your own")

    __delattr__ = __setattr__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Record) and other._reference == self._reference

    def __hash__(self) -> int:
        return hash(self._reference)

    def __reduce__(self) -> tuple[Any, ...]:
        return Record, (self._type, self._reference, self._methods, self.__dict__)

    def __repr__(self) -> str:
        return _describe(self._type, self.__dict__, self._methods, repr)


def _exposed(value: object) -> list[str]:
    names = getattr(type(value), "__smolith_methods__", ())
    return [names] if isinstance(names, str) else list(names)


def _describe(kind: str, fields: dict[str, Any], methods: list[str], show: Callable[[Any], str]) -> str:
    listed = ", ".join(f"{name}={show(value)}" for name, value in fields.items())
    return f"{kind}({listed})" + (f" with methods {', '.join(methods)}" if methods else "")


def stored_fields(value: object) -> dict[Any, Any]:
    """Stored data only: reading a property would run code that nobody asked for."""
    from .values import is_instance

    if isinstance(value, (type, type(sys), type(_exposed))):
        return {}
    if is_instance(value, "enum", "Enum"):
        return {"name": value.name, "value": value.value}  # type: ignore[attr-defined]
    fields = dict(getattr(value, "__dict__", {}))
    for kind in type(value).__mro__:
        if "__slots__" in vars(kind):
            slots = (name for name, slot in vars(kind).items() if type(slot).__name__ == "member_descriptor")
            fields.update((name, getattr(value, name)) for name in slots if hasattr(value, name))
    return fields


def _public_fields(value: object) -> dict[str, Any]:
    return {
        name: field
        for name, field in stored_fields(value).items()
        if isinstance(name, str) and not name.startswith("_") and not callable(field)
    }


def _show_encoded(encoded: Any) -> str:
    """A few words on a field. The object's own repr could reveal its private fields."""
    if isinstance(encoded, dict) and "$" in encoded:
        return str(encoded["text"])[:200] if "text" in encoded else _show_encoded(encoded.get("v"))
    if isinstance(encoded, list):
        return f"[{', '.join(map(_show_encoded, encoded[:3]))}{', ...' * (len(encoded) > 3)}]"
    if isinstance(encoded, dict):
        shown = [f"{key!r}: {_show_encoded(item)}" for key, item in list(encoded.items())[:3]]
        return "{" + ", ".join(shown) + ", ..." * (len(encoded) > 3) + "}"
    return repr(encoded[:200] if isinstance(encoded, str) else encoded)


def encode_object(encoder: Encoder, value: object) -> dict[str, Any]:
    from .values import MAX_DEPTH, MAX_RECORD_DEPTH, shorten

    fields: dict[str, Any] = {}
    is_deep = len(encoder.open_objects) >= MAX_RECORD_DEPTH or encoder.depth > MAX_DEPTH - 10
    if id(value) not in encoder.open_objects and not is_deep:
        found = _public_fields(value)
        encoder.open_objects.append(id(value))
        fields = dict(zip(found, encoder.each(found.values(), 2), strict=True))
        encoder.open_objects.pop()
        fields.pop("$", None)
    kind = type(value).__name__
    if encoder.objects is None:
        if fields and type(value).__repr__ is object.__repr__:
            return {"$": "object", "v": fields, "text": shorten(_describe(kind, fields, [], _show_encoded))}
        return {"$": "object", "text": shorten(repr(value), 20_000), **({"v": fields} if fields else {})}
    methods = _exposed(value)
    text = shorten(_describe(kind, fields, methods, _show_encoded))
    reference = encoder.objects.remember(value)
    return {"$": "record", "type": kind, "ref": reference, "methods": methods, "v": fields, "text": text}


def encode_record(encoder: Encoder, record: Record) -> dict[str, Any]:
    """Its fields go along for a host that holds no Python objects, such as the journal."""
    from .values import shorten

    fields = dict(zip(vars(record), encoder.each(vars(record).values(), 2), strict=True))
    text = shorten(_describe(record._type, fields, [], _show_encoded))
    return {"$": "record", "type": record._type, "ref": record._reference, "v": fields, "text": text}


def read_record(decoder: Decoder, form: dict[str, Any]) -> object:
    if decoder.objects is not None:
        return decoder.objects.original(decoder, form)
    return Record(form["type"], form["ref"], form.get("methods", []), decoder.decode(form["v"]))


def name_tuple(encoder: Encoder, value: Any) -> dict[str, Any]:
    """What a named tuple adds to the form of a tuple."""
    reference = encoder.objects.remember(value) if encoder.objects else getattr(value, "_reference", None)
    return {"type": type(value).__name__, "names": list(value._fields), "ref": reference}


_tuple_types: dict[tuple[str, ...], Any] = {}


def named_tuple(kind: str, names: list[str], reference: str | None, items: list[Any]) -> Any:
    from collections import namedtuple

    if (key := (kind, *names)) not in _tuple_types:
        base = namedtuple(kind, names, rename=True)  # type: ignore[misc]

        def reduce(self: Any) -> tuple[Any, ...]:
            return named_tuple, (kind, names, self._reference, list(self))

        _tuple_types[key] = type(kind, (base,), {"_reference": None, "__reduce__": reduce})
    made = _tuple_types[key](*items)
    made._reference = reference
    return made


def read_named_tuple(decoder: Decoder, form: dict[str, Any]) -> object:
    if decoder.objects is None:
        return named_tuple(form["type"], form["names"], form.get("ref"), decoder.decode(form["v"]))
    # `namedtuple` evaluates source built from the names, so the host makes none.
    return decoder.objects.original(decoder, form) if form.get("ref") else tuple(decoder.decode(form["v"]))
