"""A run as a workflow. Temporal keeps its history, so it holds nothing but the run's id and words like "paused"."""

from __future__ import annotations

import asyncio
import contextlib
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

NAME = "smolith.run"
DRIVE = "smolith.drive"
DECIDED = "decided"
HANDED_ON = "handed_on"
TASK_QUEUE = "smolith"

# Bounded, so that a run which kills its workers does not go round them for ever.
_RETRIES = RetryPolicy(maximum_interval=timedelta(minutes=1), maximum_attempts=30)
_LONGEST_ATTEMPT = timedelta(days=365)
# A decision that is written straight into the journal sends no signal, so a paused run looks now and then.
_FIRST_LOOK, _RAREST_LOOK = timedelta(seconds=10), timedelta(minutes=10)


def id_of(run_id: str) -> str:
    return f"smolith/{run_id}"


@workflow.defn(name=NAME, sandboxed=False)
class RunWorkflow:
    def __init__(self) -> None:
        self._is_decided = False

    @workflow.signal(name=DECIDED)
    def decided(self) -> None:
        self._is_decided = True

    @workflow.run
    async def run(self, run_id: str, failover_seconds: float) -> str:
        patience = _FIRST_LOOK
        while True:
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(args=[run_id, failover_seconds])
            self._is_decided = False
            status: str = await workflow.execute_activity(
                DRIVE,
                run_id,
                start_to_close_timeout=_LONGEST_ATTEMPT,
                heartbeat_timeout=timedelta(seconds=failover_seconds),
                retry_policy=_RETRIES,
            )
            if status == "paused":
                with contextlib.suppress(asyncio.TimeoutError):
                    await workflow.wait_condition(lambda: self._is_decided, timeout=patience)
                patience = _FIRST_LOOK if self._is_decided else min(2 * patience, _RAREST_LOOK)
            elif status != HANDED_ON:
                return status
