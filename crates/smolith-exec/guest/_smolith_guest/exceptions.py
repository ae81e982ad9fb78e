"""A tool's failure as an exception that the code can catch by its class."""

from __future__ import annotations

import builtins
import sys

from . import values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class ToolError(Exception):
    __module__ = "builtins"


def exception_of(reply: dict[str, Any]) -> Exception:
    name, message = reply["exception"], reply["error"]
    if reply.get("class") and (error := _of_own_class(reply["class"], message)) is not None:
        return error
    kind = getattr(builtins, name or "", None)
    if isinstance(kind, type) and issubclass(kind, Exception):
        for base in kind.__mro__:
            try:
                return base(message) if message else base()  # type: ignore[no-any-return]
            except TypeError:
                continue  # Such as UnicodeDecodeError, which takes five arguments.
    return ToolError(f"{name}: {message}" if name else message)


def _of_own_class(described: str, message: str) -> Exception | None:
    import json

    classes, text, attributes = json.loads(described)
    if "exceptions" in attributes and (group := getattr(builtins, "ExceptionGroup", None)):
        members = [exception_of(member) for member in attributes["exceptions"]]
        # Its own `__str__` would count the members again.
        worded = type(group.__name__, (group,), {"__module__": "builtins", "__str__": _text})
        return worded(text, members)  # type: ignore[no-any-return]
    if "args" in attributes:
        return KeyError(*attributes["args"])
    found = [_find(module, name) for module, name in classes]
    known = [kind for kind in found if kind is not None]
    while known:
        bases = [kind for kind in known if not any(other is not kind and issubclass(other, kind) for other in known)]
        try:
            # `message` starts with the name of the class, which the traceback would not show.
            return _make(bases, text if bases == found[:1] else message, attributes)
        except Exception:
            known.pop(0)  # It cannot be made without its own arguments.
    return None


def _find(module: str, name: str) -> type | None:
    try:
        if module not in sys.modules and values.may_import(module.partition(".")[0]):
            __import__(module)
        kind: Any = sys.modules[module]
        for part in name.split("."):
            kind = getattr(kind, part)
    except Exception:
        return None
    return kind if module != "__main__" and isinstance(kind, type) and issubclass(kind, Exception) else None


def _make(bases: list[Any], text: str, attributes: dict[str, Any]) -> Exception:
    """Constructors take all sorts of arguments, so none is run."""
    kind = bases[0]
    if len(bases) == 1 and not hasattr(kind, "__getattr__"):
        try:
            error = kind.__new__(kind)
            error.args = (text,)
            for name, value in attributes.items():
                setattr(error, name, value)
            if text in (str(error), error.args[0] if kind is KeyError else None):
                return error  # type: ignore[no-any-return]
        except Exception:
            pass
    # The class words its message from data that stayed on the host, so a subclass says what it said there.
    body = {"__module__": kind.__module__, "__str__": _text, "__repr__": BaseException.__repr__, **attributes}
    subclass: Any = type(
        kind.__name__, tuple(bases), {**body, "__init__": BaseException.__init__, "__getattr__": _missing}
    )
    # pydantic's ValidationError takes a title and a list.
    error = subclass.__new__(subclass, *((text, []) if hasattr(kind, "from_exception_data") else ()))
    error.args = (text,)
    if hasattr(kind, "from_exception_data"):
        subclass.errors = subclass.error_count = subclass.json = property()
    return error  # type: ignore[no-any-return]


def _text(error: Exception) -> str:
    return str(error.args[0])


def _missing(error: Exception, name: str) -> None:
    raise AttributeError(f"this {type(error).__name__} came from a tool without its {name!r}: read str() of it")
