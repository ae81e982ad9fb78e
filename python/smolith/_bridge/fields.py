"""Which data of the host's objects may cross the sandbox."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable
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


def fields_of(value: Any) -> tuple[dict[str, Any], list[str]]:
    """The public fields, and the names of those that could not be read."""
    cls, unread = type(value), []

    def read(name: str) -> Any:
        with contextlib.suppress(Exception):
            return {name: getattr(value, name)}
        unread.append(name)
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
