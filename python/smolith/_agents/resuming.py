"""Taking up a run again."""

from __future__ import annotations

from typing import Any

from .._runtime import turns
from .._runtime.run import Listener, Run


class Resuming:
    """The methods of `MultiStepAgent` that go on with a run or replay it."""

    def resume(
        self,
        run_id: str | None = None,
        *,
        stream: bool = False,
        return_full_result: bool | None = None,
        output_type: Any = None,
        on_event: Listener | None = None,
    ) -> Any:
        """Goes on with a run that a crash, an error, a budget or an approval left unfinished.

        With a journal that works in any process, and no finished model call or tool call is repeated. Give the
        run's `output_type` again to get an instance of it. Without `run_id`, the latest run is meant.
        """
        return turns.finish(self._resumed(run_id, stream, output_type, on_event), return_full_result)

    def aresume(
        self,
        run_id: str | None = None,
        *,
        stream: bool = False,
        return_full_result: bool | None = None,
        output_type: Any = None,
        on_event: Listener | None = None,
    ) -> Any:
        """As `resume`, without blocking the event loop."""
        return turns.finish_async(self._resumed(run_id, stream, output_type, on_event), return_full_result)

    def _resumed(self: Any, run_id: str | None, stream: bool, output_type: Any, on_event: Listener | None) -> Run:
        reset = run_id is not None and self.journal is not None
        return Run(
            self,
            turns.resuming,
            reset=reset,
            is_streamed=stream,
            run_id=run_id,
            output_type=output_type,
            on_event=on_event,
        )

    def replay_run(
        self: Any,
        run_id: str,
        *,
        rerun: str = "nothing",
        return_full_result: bool | None = None,
        output_type: Any = None,
    ) -> Any:
        """Runs a recorded run again as a test, with no model. Raises `AgentError` where this agent diverges from it.

        `rerun` says what is not taken from the record: "nothing", the "code", or "all", which is the tools too.
        """
        run = Run(self, turns.replaying(rerun), reset=True, run_id=run_id, output_type=output_type)
        return turns.finish(run, return_full_result)
