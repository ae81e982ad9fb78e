"""Gives a restored set the order that it had, so that a loop over it goes the same way when its step runs again.

The order depends on the size of CPython's table and on which slots were taken as each item came. So this finds slots
that give the order, and adds the items so that they land there. The result is checked, since the table may change.
"""

from __future__ import annotations

import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_SMALLEST = 8
_BYTES_PER_SLOT = 2 * tuple.__itemsize__
# CPython tries this many slots in a row, and then jumps.
_RUN = 10
# How many of an item's slots are considered. Few sets need more than the first number.
_DEPTHS = (4, 24, 80)
_MAX_ITEMS = 50_000


def note(items: set[Any]) -> tuple[set[Any], list[Any], int]:
    """What `restore` needs."""
    return items, list(items), (items.__sizeof__() - set().__sizeof__()) // _BYTES_PER_SLOT or _SMALLEST


def restore(items: set[Any], order: list[Any], size: int, deadline: float) -> bool:
    """Whether the set now has that order. It gives up at the `deadline`, which is in processor time."""
    if note(items)[1:] == (order, size):
        return True
    for depth in _DEPTHS if len(order) <= _MAX_ITEMS else ():
        if time.process_time() > deadline:
            break
        if (paths := _paths(order, size, depth)) and _fill(set(), plan := _plan(order, paths), size) == order:
            return _fill(items, plan, size) == order
    return list(items) == order


class _Filler:
    """Holds a slot, as an item did that has been removed since."""

    def __init__(self, slot: int) -> None:
        self._slot = slot

    def __hash__(self) -> int:
        return self._slot


def _slots(item: Any, size: int) -> Iterator[int]:
    """Where CPython tries to put it, in order."""
    rest = hash(item) % (2 * sys.maxsize + 2)
    slot = rest % size
    while True:
        yield from range(slot, slot + (_RUN if slot + _RUN <= size else 1))
        rest >>= 5
        slot = (slot * 5 + 1 + rest) % size


def _paths(order: list[Any], size: int, depth: int) -> list[list[int]]:
    """The slots that each item tries, such that their last ones rise, with the fewest tries in all."""
    # Each is a last slot, the tries until there, and a chain of paths. A later slot is kept only if it is cheaper.
    best: list[tuple[int, int, Any]] = [(-1, 0, None)]
    for item in order:
        slots = [slot for slot, _ in zip(_slots(item, size), range(depth), strict=False)]
        earlier, best = best, []
        for slot in sorted(set(slots)):
            tries = slots.index(slot)
            _, cost, chain = next((each for each in reversed(earlier) if each[0] < slot), (0, None, None))
            if cost is not None and (not best or cost + tries < best[-1][1]):
                best.append((slot, cost + tries, (slots[: tries + 1], chain)))
        if not best:
            return []
    paths, chain = [], best[-1][2]
    while chain:
        path, chain = chain
        paths.append(path)
    return paths[::-1]


def _plan(order: list[Any], paths: list[list[int]]) -> list[Any]:
    """Each item comes after those that take the slots which it must pass over."""
    owners = {path[-1]: (item, path) for item, path in zip(order, paths, strict=True)}
    plan: dict[int, Any] = {}
    begun, waiting = set(), list(owners)
    while waiting:
        slot = waiting.pop()
        item, path = owners.get(slot) or (_Filler(slot), [slot])
        if slot in begun:
            plan.setdefault(slot, item)
        else:
            begun.add(slot)
            waiting += [slot, *(each for each in path if each not in begun)]
    return list(plan.values())


def _fill(items: set[Any], plan: list[Any], size: int) -> list[Any]:
    # Given a dict, an empty set first grows to more than twice its length.
    count = max(size // 4, 5) if size > _SMALLEST else 0
    plan = plan + [_Filler(slot) for slot in range(count - len(plan))]
    items.clear()
    items.update(dict.fromkeys(plan[:count]))
    items.update(plan[count:])
    for each in plan:
        if type(each) is _Filler:
            items.discard(each)
    return list(items)
