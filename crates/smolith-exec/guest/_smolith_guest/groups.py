"""Sorts variables into groups that share no object, so that each group can be saved and loaded alone."""

from __future__ import annotations

import gc
import sys

from . import pickling, reach

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_Function = type(lambda: None)
# Two names for text this long are worth keeping as one object.
_LONG_TEXT = 1000
# A holder, the list under review and the argument itself: such an object can be reached in one way only.
_UNSHARED_REFERENCES = 3

_VALUES = {
    "builtins": "NoneType bool int float complex str bytes range ellipsis code",
    "datetime": "date time datetime timedelta timezone",
    "decimal": "Decimal",
    "re": "Pattern",
}
_CONTAINERS = {
    "builtins": "object list tuple dict set frozenset bytearray memoryview managedbuffer cell method property "
    "classmethod staticmethod getset_descriptor member_descriptor slice",
    "collections": "Counter OrderedDict defaultdict deque",
}


class Group:
    def __init__(self, name: str) -> None:
        self.variables = [name]
        # Whether using these variables can run nothing but Python's own types and the functions of the steps.
        self.is_plain = True
        # What those functions name, and the modules that the variables hold.
        self.names: set[str] = set()
        self.modules: set[str] = set()
        # Such memory changes with its file, and the file with it, leaving no trace.
        self.maps_file = False
        # Whether they hold `numpy.nan` or `math.nan`, which equal nothing, and so are found by identity alone.
        self.has_nan = False

    def absorb(self, other: Group) -> None:
        self.variables += other.variables
        self.is_plain &= other.is_plain
        self.maps_file |= other.maps_file
        self.has_nan |= other.has_nan
        self.names |= other.names
        self.modules |= other.modules


class Survey:
    """Follows the references that the garbage collector sees, which runs none of the code's methods."""

    def __init__(self, variables: dict[str, Any], namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._groups = {name: Group(name) for name in variables}
        # The first variable to reach each object that has several holders.
        self._finders: dict[int, str] = {id(namespace): ""}
        self._values: set[type] = set()
        self._containers: set[type] = set()
        self._sorted: set[type] = set()
        self._arrays: dict[int, Any] = {}
        self._sets: dict[int, tuple[str, set[Any]]] = {}
        self._nans = pickling.named_nans().keys()
        try:
            self._walk_all(variables)
        except Exception:
            for name in variables:
                self._merge(next(iter(variables)), name)
                self._groups[name].is_plain = False
        order = {name: at for at, name in enumerate(variables)}
        self.groups = list({id(group): group for group in self._groups.values()}.values())
        for group in self.groups:
            group.variables.sort(key=order.__getitem__)

    def sets(self) -> dict[str, list[set[Any]]]:
        """Each under a variable that holds it."""
        found: dict[str, list[set[Any]]] = {}
        for name, items in self._sets.values():
            found.setdefault(name, []).append(items)
        return found

    def shared_arrays(self) -> dict[int, Any]:
        """The arrays that share their memory with another, each with the array that has all of it."""
        by_base: dict[int, list[tuple[int, Any]]] = {}
        for key, array in self._arrays.items():
            while type(array.base) is type(array):
                array = array.base
            by_base.setdefault(id(array), []).append((key, array))
        return {key: base for views in by_base.values() if len(views) > 1 for key, base in views if key != id(base)}

    def _walk_all(self, variables: dict[str, Any]) -> None:
        foreign = {}
        for name, value in variables.items():
            if type(value) in (str, bytes) and len(value) > _LONG_TEXT:
                self._claim(value, name)
            foreign[name] = self._walk([value], name)
        # A library may count on its arrays being copied, as pandas does, and may not save its sets at all.
        arrays, sets = dict(self._arrays), dict(self._sets)
        for name, objects in foreign.items():
            while objects:
                objects = self._walk(gc.get_referents(*objects), name)
        self._arrays, self._sets = arrays, sets

    def _walk(self, level: list[Any], name: str) -> list[Any]:
        """Returns the objects of libraries that it met, without looking into them."""
        foreign: list[Any] = []
        values, containers = self._values, self._containers
        while level:
            kinds = set(map(type, level))
            for kind in kinds - self._sorted:
                self._sort(kind)
            if float in kinds and not self._nans.isdisjoint(map(id, level)):
                self._groups[name].has_nan = True
            if not kinds.isdisjoint(values):
                level = [] if kinds <= values else [each for each in level if type(each) not in values]
            if set in kinds:
                sets = (each for each in level if type(each) is set and len(each) > 1)
                self._sets.update((id(each), (name, each)) for each in sets if id(each) not in self._sets)
            others = {}
            if not kinds - values <= containers:
                others = {id(each): each for each in level if type(each) not in containers}
                level = [each for each in level if type(each) in containers]
            counts = list(map(sys.getrefcount, level))
            # The rows of a large table are not shared, and are passed on without a loop in Python.
            if max(counts, default=0) > _UNSHARED_REFERENCES:
                level = [
                    each
                    for each, count in zip(level, counts, strict=True)
                    if count <= _UNSHARED_REFERENCES or self._claim(each, name)
                ]
            level = gc.get_referents(*level)
            for each in others.values():
                level += self._contents(each, name, foreign)
        if foreign:
            self._groups[name].is_plain = False
        return foreign

    def _sort(self, kind: type) -> None:
        self._sorted.add(kind)
        numpy = sys.modules.get("numpy")
        if _is_in(_VALUES, kind) or (numpy and issubclass(kind, (numpy.number, numpy.bool_))):
            self._values.add(kind)
        elif all(_is_in(_CONTAINERS, base) or _is_in(_VALUES, base) or _is_ours(base) for base in kind.__mro__):
            self._containers.add(kind)

    def _contents(self, value: Any, name: str, foreign: list[Any]) -> list[Any]:
        kind, group = type(value), self._groups[name]
        if issubclass(kind, type(sys)):
            group.modules.add(vars(value).get("__name__", ""))
        elif kind is type(len):
            return self._builtin(value, group)
        elif kind is _Function and pickling.is_tool(value):
            pass
        elif (kind is _Function or issubclass(kind, type)) and pickling.is_importable(value):
            is_ours = kind is not _Function and (value.__module__ == "builtins" or _is_ours(value))
            group.is_plain &= is_ours or any(_is_in(table, value) for table in (_VALUES, _CONTAINERS))
        elif kind.__module__ == "builtins" and kind.__name__ in ("frame", "traceback"):
            group.is_plain = False
        elif not self._claim(value, name):
            pass
        elif kind is _Function:
            group = self._groups[name]
            group.is_plain &= value.__globals__ is self._namespace
            group.names.update(reach.names_in(value.__code__))
            scopes = (id(value.__globals__), id(value.__builtins__))
            held = [each for each in gc.get_referents(value) if id(each) not in scopes]
            if (private := pickling.private_globals(value)) is not None:
                self._claim(value.__globals__, name)
                held += private.values()
            return held
        elif issubclass(kind, type):
            fields = type.__dict__["__dict__"].__get__(value)
            self._groups[name].names.update({"__del__"} & fields.keys())
            return [kind, *value.__bases__, *fields.values()]
        elif (numpy := sys.modules.get("numpy")) and issubclass(kind, numpy.ndarray):
            if kind is numpy.ndarray:
                self._arrays[id(value)] = value
            else:
                foreign.append(value)
            array = numpy.ndarray.view(value, numpy.ndarray)
            return [value.base, *(array.ravel("K").tolist() if array.dtype.hasobject else ())]
        else:
            self._groups[name].maps_file |= kind.__module__ == "mmap"
            foreign.append(value)
        return []

    def _builtin(self, function: Any, group: Group) -> list[Any]:
        owner = function.__self__
        if owner is None or isinstance(owner, type(sys)):
            group.is_plain &= reach.is_harmless(function)
            return []
        return [owner]

    def _claim(self, value: object, name: str) -> bool:
        """Whether this is the first time that the object is met."""
        finder = self._finders.get(id(value))
        if finder is None:
            # All empty tuples are one.
            self._finders[id(value)] = "" if type(value) is tuple and not value else name
        elif finder and finder != name:
            self._merge(finder, name)
        elif value is self._namespace:
            self._groups[name].is_plain = False
        return finder is None

    def _merge(self, one: str, other: str) -> None:
        small, large = sorted((self._groups[one], self._groups[other]), key=lambda group: len(group.variables))
        if small is not large:
            large.absorb(small)
            self._groups.update(dict.fromkeys(small.variables, large))


def _is_in(table: dict[str, str], kind: type) -> bool:
    return kind.__name__ in table.get(kind.__module__, "").split()


def _is_ours(kind: type) -> bool:
    """A class of the steps, or one that stands for the host's objects."""
    return kind.__module__ in ("__main__", f"{__package__}.records")
