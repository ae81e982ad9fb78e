"""Reads the iterators in a tool's result, where the tool ran: a database's cursor works on no other thread."""

from __future__ import annotations

import contextlib
import io
from collections import abc
from typing import Any

from .._bridge import calling
from .._bridge.fields import declared_fields, fields_of, names_of, per_class, text_of

#: For all the iterators of one result together.
MAX_ITEMS = 100_000
_MAX_DEPTH = 20
_QUERIES = {"sqlalchemy.Query", "django.QuerySet"}


async def read_iterators(result: Any) -> tuple[Any, list[tuple[str, bool]]]:
    """The result with lists in their place, and its losses. It suspends only on a loop."""
    reader = _Reader()
    read = await (reader.items(result, 0) if _is_only_iterable(result) else reader.any(result, 0))
    loss = f"is incomplete: an iterator in it was cut off at the limit of {MAX_ITEMS:,} items"
    return read, [(loss, True)] if reader.was_cut else []


@per_class
def _is_iterator(cls: type) -> bool:
    if issubclass(cls, io.IOBase) or hasattr(cls, "__smolith_methods__") or declared_fields(cls) is not None:
        return False
    return issubclass(cls, abc.Iterator | abc.AsyncIterator) or bool(names_of(cls) & _QUERIES)


def _is_only_iterable(value: Any) -> bool:
    """Whether iterating is the one way to learn what it holds."""
    cls = type(value)
    if not issubclass(cls, abc.Iterable | abc.AsyncIterable) or issubclass(cls, abc.Sized | abc.Iterator | io.IOBase):
        return False
    is_object = hasattr(cls, "__smolith_methods__") or declared_fields(cls) is not None or hasattr(cls, "shape")
    return not is_object and text_of(value) is None and not fields_of(value)[0]


class _Reader:
    def __init__(self) -> None:
        self._left = MAX_ITEMS
        self._seen: dict[int, tuple[Any, Any]] = {}
        self.was_cut = False

    async def any(self, value: Any, depth: int) -> Any:
        if depth > _MAX_DEPTH or not _may_hold_iterator(value):
            return value
        if id(value) not in self._seen:
            self._seen[id(value)] = value, value
            self._seen[id(value)] = value, await self._read(value, depth)
        return self._seen[id(value)][1]

    async def _read(self, value: Any, depth: int) -> Any:
        if _is_iterator(type(value)):
            # The result of an INSERT refuses to be read, and the tool has not failed for that.
            return value if getattr(value, "returns_rows", True) is False else await self.items(value, depth)
        parts = list(value.values() if isinstance(value, dict) else value)
        read = [await self.any(part, depth + 1) if _may_hold_iterator(part) else part for part in parts]
        if all(new is old for new, old in zip(read, parts, strict=True)):
            return value
        return dict(zip(value, read, strict=True)) if isinstance(value, dict) else type(value)(read)

    async def items(self, source: Any, depth: int) -> list[Any]:
        scope, items = calling.scope(), []
        if isinstance(source, abc.AsyncIterable):
            fetching: Any = self._fetch(source)
            fetched = await fetching if scope.on_loop else calling.resolve(fetching)
            return [await self.any(item, depth + 1) for item in fetched]
        for item in source:
            scope.check()
            if not self._take():
                # Its `finally` blocks belong on this thread too.
                getattr(source, "close", lambda: None)()
                break
            # At once, since the next item may use this one up, as in `itertools.groupby`.
            items.append(await self.any(item, depth + 1))
        return items

    async def _fetch(self, source: Any) -> list[Any]:
        items = []
        async with contextlib.aclosing(source) if hasattr(source, "aclose") else contextlib.nullcontext():
            async for item in source:
                if not self._take():
                    break
                items.append(item)
        return items

    def _take(self) -> bool:
        self._left -= 1
        self.was_cut = self._left < 0
        return not self.was_cut


def _may_hold_iterator(value: Any) -> bool:
    cls = type(value)
    return cls is list or cls is tuple or isinstance(value, dict) or _is_iterator(cls)
