"""Limits on what a run may spend."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

__all__ = ["Budget", "Prices"]


class Prices(NamedTuple):
    """The prices of a million input, output and cached input tokens, in any one currency."""

    input: float
    output: float
    cached: float | None = None


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Limits on one run, shared with the managed agents that it calls.

    Tokens and cost are known only after a model call, so the call that passes the limit is the last.
    """

    tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None
    tool_calls: int | None = None
    prices: Prices | None = None

    def __post_init__(self) -> None:
        for name, kind in (("tokens", int), ("cost", int | float), ("seconds", int | float), ("tool_calls", int)):
            limit = getattr(self, name)
            if limit is not None and not (isinstance(limit, kind) and 0 <= limit < 2**63):
                raise ValueError(
                    f"The budget's `{name}` is {limit!r}: give a {'whole ' * (kind is int)}number from 0 up."
                )
        if self.cost is not None and self.prices is None:
            raise ValueError(
                "A limit on cost needs prices: add prices=Prices(input=..., output=...), per million tokens."
            )

    def _wire(self) -> dict[str, Any]:
        return {**vars(self), "prices": self.prices and Prices(*self.prices)}
