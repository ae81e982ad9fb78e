"""Following and steering one run of a cluster."""

from __future__ import annotations

import concurrent.futures
import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

from temporalio.client import WorkflowFailureError
from temporalio.service import RPCError, RPCStatusCode

from .._bridge.jobs import wait, wait_async
from .._memory.results import RunResult
from .._runtime.output_types import instance_of
from .._types.errors import AgentError, of_kind
from ..approvals import Approval, Decision
from ..journal import RunInfo
from ..monitoring import Timing
from . import _workflow

_POLL_SECONDS = 0.2
_PATIENCE_SECONDS = 300
_STATES = {"answered": "success", "out_of_steps": "max_steps_error", "over_budget": "over_budget"}


class ClusterRun:
    """A run that a `Cluster` submitted. It goes on whether or not this object, or this process, does."""

    def __init__(self, cluster: Any, run_id: str, output_type: Any) -> None:
        self.id = run_id
        self._cluster, self._journal, self._output_type = cluster, cluster.journal, output_type
        self._workflow = cluster._client.get_workflow_handle(_workflow.id_of(run_id))

    def info(self) -> RunInfo:
        """How the run stands now."""
        return self._journal.run(self.id)

    def result(self, timeout: float | None = None) -> RunResult:
        """Waits for the end, through any approvals. Raises `AgentError` if the run failed or was cancelled."""
        with self._watching() as ended:
            if not concurrent.futures.wait([ended], timeout).done:
                raise TimeoutError(f"The run {self.id!r} is still {self.info().status} after {timeout} s.")
            ended.result()
        if isinstance(outcome := self._outcome(), AgentError):
            raise outcome
        return outcome

    def events(self) -> Iterator[dict[str, Any]]:
        """The run's events from its first on, as they happen, until it ends."""
        seen, asked = 0, set()
        with self._watching() as ended:
            while True:
                is_last_look = ended.done()
                for event in self._journal.events(self.id, seen):
                    seen += 1
                    if event["type"] == "approval_requested":
                        # A resumed run asks again for whatever is still open.
                        request = (event["turn"], event["approval"]["id"], event["approval"].get("problem"))
                        if request in asked:
                            continue
                        asked.add(request)
                    yield event
                if is_last_look:
                    return ended.result()
                concurrent.futures.wait([ended], _POLL_SECONDS)

    def approvals(self) -> list[Approval]:
        """What the run waits for."""
        return self._journal.approvals(self.id)

    def decide(self, approval: Approval | str, decision: Decision | bool) -> None:
        """Decides an approval, and has the run go on."""
        _once_free(lambda: self._journal.decide(self.id, approval, decision))
        try:
            self._cluster._spawn(self._workflow.signal(_workflow.DECIDED)).result()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            if self.info().status == "paused":
                self.resume()

    def cancel(self) -> None:
        """Ends the run. Once this returns, no worker can begin another of its calls."""
        error = {"kind": "cancelled", "message": "the run was cancelled"}
        _once_free(lambda: wait(wait(self._journal._native.take_over(self.id, None)).end_with(self.id, error)))
        with _unless_gone():
            self._cluster._spawn(self._workflow.cancel()).result()

    def resume(self) -> None:
        """Queues a run that failed, was cancelled or is over budget, to go on where it stopped."""
        wait(self._journal._native.requeue(self.id))
        self._cluster._spawn(self._cluster._start(self.id)).result()

    @contextlib.contextmanager
    def _watching(self) -> Iterator[concurrent.futures.Future[None]]:
        ended = self._cluster._spawn(self._ended())
        try:
            yield ended
        finally:
            ended.cancel()

    async def _ended(self) -> None:
        # A cancelled workflow stays open until some worker has heard of that.
        if (await wait_async(self._journal._native.run(self.id)))["status"] == "cancelled":
            if await wait_async(self._journal._native.queued(self.id)) is None:
                return
        with contextlib.suppress(WorkflowFailureError), _unless_gone():
            await self._workflow.result()

    def _outcome(self) -> RunResult | AgentError:
        info, events = self.info(), wait(self._journal._native.run(self.id))["events"]
        last = self._journal.events(self.id, max(events - 1, 0))
        if info.status in ("failed", "cancelled"):
            return of_kind(last[0]["error"]["kind"], last[0]["error"]["message"])
        if info.status not in _STATES:
            remedy = "see the workers' logs, then call `resume`"
            return of_kind("journal", f"the run {self.id!r} is {info.status}, but its workflow has ended: {remedy}")
        answer = self._journal.answer(self.id)
        if self._output_type is not None and info.status == "answered":
            try:
                answer = instance_of(self._output_type, answer)
            except (TypeError, ValueError) as error:
                return of_kind("callback", f"the answer fits the schema, but not the type's own checks: {error}")
        result = RunResult(answer, _STATES[info.status], [], info.token_usage, Timing(info.created, info.updated))
        result.run_id, result.cost = self.id, info.cost
        result.files, result.unknown_calls = self._journal.files(self.id), self._journal.unknown_calls(self.id)
        if info.status == "over_budget":
            result.limit = last[0]["ending"]["over_budget"].replace("time", "seconds")
        return result

    def __repr__(self) -> str:
        return f"ClusterRun({self.id!r})"


def _once_free(write: Callable[[], object]) -> None:
    """A worker may still hold the run: it lets the other calls of a step end before it pauses."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            write()
            return
        except AgentError as error:
            if error.kind != "journal" or time.monotonic() > deadline:
                raise
        time.sleep(_POLL_SECONDS)


@contextlib.contextmanager
def _unless_gone() -> Iterator[None]:
    """Temporal forgets a workflow some time after its end. The journal does not."""
    try:
        yield
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
