"""The durable record of runs."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

from . import _native
from ._bridge.jobs import wait
from ._bridge.values import Values
from ._memory.message_wire import usage_from_wire
from .approvals import Approval, Decision, _wire_of
from .monitoring import TokenUsage

__all__ = ["Journal", "RunInfo"]


@dataclass(frozen=True)
class RunInfo:
    """A run in a journal.

    Attributes:
        task: The start of its first task.
        status: How its last turn stands: "queued", "running", "interrupted", "paused", "answered",
            "out_of_steps", "over_budget", "cancelled" or "failed".
        created: When it began, in seconds since the epoch.
        token_usage: What its last turn has spent, as is `cost`.
    """

    id: str
    task: str
    status: str
    turns: int
    created: float
    updated: float
    token_usage: TokenUsage | None
    cost: float


class Journal:
    """A database of runs that agents and processes can share: a file, made if need be, or a postgresql:// URL."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        location = os.fspath(location)
        # Rust tells a URL from a path, and keeps its password out of errors.
        self._location = (
            location if "://" in location or not location else os.path.abspath(os.path.expanduser(location))
        )
        self._native = _native.Journal(self._location)

    def __reduce__(self) -> tuple[Any, ...]:
        return Journal, (self._location,)

    def runs(self) -> list[RunInfo]:
        """All runs, the most recently active first."""
        return [_info(run) for run in wait(self._native.runs())]

    def run(self, run_id: str) -> RunInfo:
        """One run."""
        return _info(wait(self._native.run(run_id)))

    def events(self, run_id: str, start: int = 0) -> list[dict[str, Any]]:
        """The run's events as plain data, from number `start` on."""
        return wait(self._native.events(run_id, start))

    def answer(self, run_id: str) -> Any:
        """The answer of the run's last turn, or None."""
        return Values().load_or_describe(wait(self._native.answer(run_id)))

    def files(self, run_id: str) -> dict[str, bytes]:
        """The newest version of each file that the run's code wrote."""
        return dict(wait(self._native.files(run_id)))

    def unknown_calls(self, run_id: str) -> list[dict[str, Any]]:
        """The `tool` and `arguments` of each call in the last turn whose outcome a crash left unknown."""
        return wait(self._native.unknown_calls(run_id))

    def approvals(self, run_id: str) -> list[Approval]:
        """What a paused run waits for."""
        return [Approval(**approval) for approval in wait(self._native.approvals(run_id))]

    def decide(self, run_id: str, approval: Approval | str, decision: Decision | bool) -> None:
        """Decides one of a paused run's approvals. Resume the run to act on it.

        An edit that does not fit the tool's schema raises, and leaves the request open. Unless the decision says `by`
        whom, it is recorded as that of this process's user.
        """
        wait(self._native.decide(run_id, approval if isinstance(approval, str) else approval.id, _wire_of(decision)))

    def delete(self, run_id: str) -> None:
        """Removes a run for good."""
        wait(self._native.delete(run_id))


def _info(run: dict[str, Any]) -> RunInfo:
    shown = {name: run[name] for name in ("id", "task", "status", "turns", "created", "updated")}
    return RunInfo(**shown, token_usage=usage_from_wire(run["spent"]["usage"]), cost=run["spent"]["cost"])
