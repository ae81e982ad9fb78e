"""The ways to start a run, and the ways it can end."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing
from time import time
from typing import Any

from .. import _native
from .._bridge.media import media_to_wire
from .._memory.message_wire import usage_from_wire
from .._memory.results import RunResult
from .._types.errors import AgentBudgetError, AgentError, AgentMaxStepsError, AgentPausedError
from ..monitoring import Timing
from ..tools import _host_files
from .managed import note_ending
from .run import Run, Start

_STATES = {"answered": "success", "out_of_steps": "max_steps_error", "paused": "paused"}
_RERUNS = {"nothing": (False, False), "code": (True, False), "all": (True, True)}


def with_task(task: str, images: Any, arguments: Any, max_steps: int | None, files: Any) -> Start:
    if not isinstance(task, str):
        raise TypeError(f"The task must be a string, not {type(task).__name__}. Pass data in `additional_args`.")
    paths = [os.path.expanduser(path) for path in ([files] if isinstance(files, str | os.PathLike) else files or ())]

    def start(run: Run, turn: dict[str, Any]) -> _native.Job:
        if run.hooks.runner:
            _require_at_hand(paths)
        media = [media_to_wire(image) for image in images or ()]
        assignment: dict[str, Any] = {"text": task, "media": media, "files": paths, "max_steps": max_steps or None}
        if run.output_type is not None:
            from .output_types import schema_for

            assignment["schema"] = schema_for(run.output_type)
        run.conversation.task = task
        _host_files.note_given(run, [*paths, *(images or ())], arguments)
        manager = run.delegation.manager if run.delegation else None
        return run.conversation.native.run(run.native, turn, manager, assignment, run.variables(dict(arguments or {})))

    return start


def _require_at_hand(paths: list[str]) -> None:
    """An executor written in Python has no workspace to copy files into."""
    for path in paths:
        if os.path.exists(path) and os.path.realpath(path) != os.path.realpath(os.path.basename(path)):
            raise ValueError(
                f"This executor sees only the current folder, which {path} is not in: name it in the task."
            )


def resuming(run: Run, turn: dict[str, Any]) -> _native.Job:
    return run.conversation.native.resume(run.native, turn)


def replaying(rerun: str) -> Start:
    if rerun not in _RERUNS:
        raise ValueError(f"`rerun` must be one of {list(_RERUNS)}, not {rerun!r}.")
    return lambda run, turn: run.conversation.native.replay(run.native, turn, *_RERUNS[rerun])


def stepping(number: int) -> Start:
    return lambda run, turn: run.conversation.native.step(run.native, turn, number, run.variables({}))


def finish(run: Run, is_full: bool | None) -> Any:
    """What `run` returns: the stream, the answer or the whole result."""
    if run.is_streamed:
        return _stream(run)
    for _ in run.items():
        pass
    return _returned(run, is_full)


def finish_async(run: Run, is_full: bool | None) -> Any:
    return _AsyncStream(_stream_async(run)) if run.is_streamed else _await(run, is_full)


class _AsyncStream:
    """An async iterator that may also be awaited first, as `arun` is when it does not stream."""

    def __init__(self, items: AsyncGenerator[Any, None]) -> None:
        self._items = items

    def __await__(self) -> Generator[Any, None, _AsyncStream]:
        yield from ()
        return self

    def __aiter__(self) -> _AsyncStream:
        return self

    async def __anext__(self) -> Any:
        return await anext(self._items)

    async def aclose(self) -> None:
        await self._items.aclose()


async def _await(run: Run, is_full: bool | None) -> Any:
    async for _ in run.async_items():
        pass
    return _returned(run, is_full)


def _stream(run: Run) -> Generator[Any, None, None]:
    yield from run.items()
    _returned(run, is_full=False)


async def _stream_async(run: Run) -> AsyncGenerator[Any, None]:
    async with aclosing(run.async_items()) as items:
        async for item in items:
            yield item
    _returned(run, is_full=False)


def _returned(run: Run, is_full: bool | None) -> Any:
    agent, ending = run.agent, run.summary["ending"]
    note_ending(run)
    is_full = agent.return_full_result if is_full is None else is_full
    is_refused = ending == "out_of_steps" and agent.raise_on_max_steps
    if ending in ("answered", "out_of_steps") and not is_full and not is_refused:
        return run.answer
    result = _result(run)
    if is_full and not is_refused:
        return result
    error: AgentError
    if is_refused:
        error = AgentMaxStepsError("The steps ran out before the task was done. The best effort is in `result.output`.")
    elif result.state == "paused":
        error = AgentPausedError(
            f"The run {result.run_id!r} waits for approval: decide in its journal, then resume it."
        )
    else:
        error = AgentBudgetError(f"The run used up its budget of {result.limit}. Raise that, and resume the run.")
    error.result = result
    raise error


def _result(run: Run) -> RunResult:
    summary, ending = run.summary, run.summary["ending"]
    usage = usage_from_wire(summary["spent"]["usage"])
    state = _STATES[ending] if isinstance(ending, str) else "over_budget"
    result = RunResult(run.answer, state, None, None if run.lacks_usage else usage, Timing(run.started, time()))
    result._show(run.steps)
    result.run_id, result.cost, result.files = summary["run_id"], summary["spent"]["cost"], run.files
    result.unknown_calls = summary["unknown_calls"]
    if state == "over_budget":
        result.limit = ending["over_budget"]
    if summary["approvals"]:
        from ..approvals import Approval

        result.approvals = [Approval(**approval) for approval in summary["approvals"]]
    return result
