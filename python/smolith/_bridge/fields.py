"""Which data of the host's objects may cross the sandbox."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable
from types import MemberDescriptorType
from typing import Any, TypeVar, cast

from .._imports import guest

T = TypeVar("T")

_objects = guest("objects")
_PASSWORD = re.compile(r"://[^/?#]*:[^/?#]+@")


def per_class(function: Callable[[type], T]) -> Callable[[type], T]:
    """Remembers the answers, since a result may hold many objects of one class."""
    return cast(Callable[[type], T], functools.lru_cache(1024)(function))


def _xml(element: Any) -> str:
    from xml.etree import ElementTree

    return ElementTree.tostring(element, encoding="unicode")


#: Types whose text is all of their value, by package and class.
_TEXTS: dict[str, Callable[[Any], str]] = {
    **dict.fromkeys(("ipaddress._IPAddressBase", "zoneinfo.ZoneInfo", "datetime.timezone"), str),
    **dict.fromkeys(("pydantic._BaseUrl", "pydantic._BaseMultiHostUrl", "pydantic.NameEmail"), str),
    **dict.fromkeys(("pydantic_core.Url", "pydantic_core.MultiHostUrl", "httpx.URL", "yarl.URL", "starlette.URL"), str),
    **dict.fromkeys(("collections.UserString", "packaging.Version", "bson.ObjectId", "email.Address"), str),
    "sqlalchemy.URL": str,
    "email.Message": str,
    "re.Pattern": lambda pattern: str(pattern.pattern),
    "xml.Element": _xml,
    "xml.ElementTree": lambda tree: "" if tree.getroot() is None else _xml(tree.getroot()),
    "posix.DirEntry": os.fsdecode,
    "builtins.BaseException": lambda error: f"{type(error).__name__}: {BaseException.__str__(error)}",
}
_SECRETS = {"pydantic._SecretBase", "pydantic._SecretField", "pydantic.SecretField"}


@per_class
def names_of(cls: type) -> frozenset[str]:
    """The class and its bases, each as `package.Name`, so that no package need be imported to know them."""
    return frozenset(f"{str(base.__module__).partition('.')[0]}.{base.__name__}" for base in cls.__mro__)


def text_of(value: Any) -> str | None:
    """The text of a well-known value type."""
    known = names_of(type(value)) & _TEXTS.keys()
    return _TEXTS[min(known)](value) if known else None


def is_secret(value: Any) -> bool:
    names = names_of(type(value))
    is_url = any(name.lower().endswith("url") for name in names & _TEXTS.keys())
    return bool(names & _SECRETS or (is_url and _PASSWORD.search(str(value))))


@per_class
def declared_fields(cls: type) -> tuple[str, ...] | None:
    """The fields of a dataclass, or of a class of pydantic, attrs or SQLAlchemy."""
    if (mapper := getattr(cls, "__mapper__", None)) is not None:
        return tuple(column.key for column in mapper.column_attrs)
    if hasattr(cls, "__attrs_attrs__"):
        return tuple(field.name for field in cls.__attrs_attrs__)
    declared = getattr(cls, "__pydantic_fields__", None) or getattr(cls, "__dataclass_fields__", None)
    if declared is None and hasattr(cls, "model_validate"):
        declared = getattr(cls, "model_fields", None)
    return None if declared is None else tuple(declared)


def fields_of(value: Any) -> tuple[dict[str, Any], dict[str, str]]:
    """The public fields and, for each that could not be read, the class of the error. Its text might show a secret."""
    cls, unread = type(value), {}

    def read(name: str) -> Any:
        try:
            return {name: getattr(value, name)}
        except Exception as error:
            unread[name] = type(error).__name__
            return {}

    stored, declared = _objects.stored_fields(value), declared_fields(cls)
    if declared is None:
        return _objects.public(stored), unread
    if (mapper := getattr(cls, "__mapper__", None)) is not None:
        # A commit empties the object until it is next read. Relationships and deferred columns are not loaded for this.
        for column in mapper.column_attrs:
            stored |= {} if column.deferred or column.key in stored else read(column.key)
    fields = {name: stored[name] for name in declared if name in stored} | stored
    fields |= getattr(value, "__pydantic_extra__", None) or {}
    for name, field in (getattr(cls, "__pydantic_fields__", None) or getattr(cls, "model_fields", {})).items():
        is_excluded = getattr(field, "exclude_if", None)
        if name in fields and (field.exclude or (is_excluded and is_excluded(fields[name]))):
            del fields[name]
    for name in getattr(getattr(cls, "__pydantic_decorators__", None), "computed_fields", ()):
        fields |= read(name)
    return _objects.public(fields), unread


def struct_fields(value: Any) -> dict[str, Any] | None:
    """The items of a named tuple that is written in C, such as `os.stat` and `time.gmtime` return."""
    cls = type(value)
    if not isinstance(value, tuple) or not hasattr(cls, "n_sequence_fields"):
        return None
    # Its items come first. Those that have no name of their own, as `stat`'s whole seconds, take the next ones.
    names = [name for name, member in vars(cls).items() if isinstance(member, MemberDescriptorType)]
    return dict(zip(names, value, strict=False)) if len(names) >= len(value) else None


def attributes_of_container(value: Any) -> list[str]:
    """What a subclass of list or dict holds beside its items, such as the cursor of the next page."""
    fields = _objects.public(getattr(value, "__dict__", {}))
    return [name for name in fields if not (isinstance(value, dict) and name in value)]
