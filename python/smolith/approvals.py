"""Asking the user before a tool is called or code runs."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ._types.console import Styled

__all__ = ["Approval", "Decision"]

_terminal = threading.Lock()


@dataclass(frozen=True)
class Approval:
    """An action that waits for a decision.

    Attributes:
        id: Names the request within its run.
        tool: The tool to be called, or None for a step of code.
        input: The tool's arguments as plain data, or the code.
    """

    id: str
    tool: str | None
    input: Any


class Decision:
    """The answer to an `Approval`. True and False also serve, to approve and to reject."""

    def __init__(self, _wire: Any) -> None:
        self._wire = _wire

    @classmethod
    def approve(cls) -> Decision:
        """Go ahead."""
        return cls("approve")

    @classmethod
    def edit(cls, input: dict[str, Any] | str) -> Decision:
        """Go ahead with these arguments, all of them, or with this code."""
        return cls({"edit": input})

    @classmethod
    def reject(cls, reason: str = "") -> Decision:
        """Do not, and tell the model why."""
        return cls({"reject": str(reason)})

    @classmethod
    def defer(cls) -> Decision:
        """Pause the run, to be decided in its journal and resumed."""
        return cls("defer")

    def __repr__(self) -> str:
        return f"Decision({self._wire!r})"


def _wire_of(decision: object) -> Any:
    if isinstance(decision, Decision):
        return decision._wire
    # Taking "no" or a forgotten `return` by its truth would be a guess about something that matters.
    if not isinstance(decision, bool):
        raise TypeError(f"A decision must be True, False or a Decision, not {decision!r}.")
    return "approve" if decision else {"reject": ""}


def _approver_for(approver: Any) -> Callable[[Approval], Any]:
    if approver not in ("terminal", "defer"):
        raise ValueError(f'`approver` must be a function, "terminal" or "defer", not {approver!r}.')
    return _ask_at_terminal if approver == "terminal" else lambda _: Decision.defer()


def _ask_at_terminal(approval: Approval) -> Decision:
    import json

    action = f"call {approval.tool} with {json.dumps(approval.input, ensure_ascii=False)}" if approval.tool else None
    with _terminal:
        print(Styled(f"The agent wants to {action or 'run this code:' + chr(10) + approval.input}"), file=sys.stderr)
        try:
            answer = input("y to approve, e to edit, or a reason to reject: ").strip()
            while answer.lower() == "e":
                if approval.tool is None:
                    print("Type the code, and end it with a line that holds only a full stop.", file=sys.stderr)
                    return Decision.edit("\n".join(iter(input, ".")))
                try:
                    return Decision.edit(json.loads(input("All the arguments, as JSON: ")))
                except ValueError as error:
                    print(f"That is not JSON: {error}", file=sys.stderr)
        except EOFError:
            return Decision.reject("nobody is there to approve it")
    return Decision.approve() if answer.lower() in ("y", "yes") else Decision.reject(answer)
