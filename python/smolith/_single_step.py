"""One step, for a caller that runs the loop itself or for a subclass that wraps each step."""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

from . import _desk, _turns
from ._pump import Pump
from ._run import Run
from .memory import ActionStep

if TYPE_CHECKING:
    from ._agent import MultiStepAgent


def take(agent: MultiStepAgent, step: ActionStep) -> Generator[Any, None, None]:
    """Fills in `step`, streaming what happens. Raises the step's error, if it has one."""
    run = _desk.active.get().get(id(agent))
    if run is not None and run.is_open and run.hooks.step_line is not None:
        pump = Pump(run.hooks.step_line.step(run.scribe.edits()), run.hooks)
        with contextlib.closing(pump.news()) as news:
            for kind, payload in news:
                yield from run.scribe.hear(kind, payload)
        taken = run.scribe.step_of(pump.result[0], pump.result[1], is_new=True)
        last = list(run.scribe.outputs_of(taken))
    else:
        run = Run(agent, _turns.stepping(step.step_number), reset=False, is_streamed=True, is_one_step=True)
        yield from run.items()
        taken, last = run.answer
    images = (step.observations_images or []) + (taken.observations_images or [])
    for name in ("action_output", "model_input_messages"):
        vars(step).pop(name, None)
    vars(step).update(vars(taken), timing=step.timing, observations_images=images or None, error=None)
    if taken.error is not None:
        raise taken.error
    yield from last
