"""A Python agent as a Rust one, for servers that hold many conversations with it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from . import _blueprint, _native
from ._errors import AgentError
from ._pump import Pump
from ._requests import Requests
from ._toolbox import Toolbox
from ._values import Values

if TYPE_CHECKING:
    from ._agent import MultiStepAgent


class _SharedRequests(Requests):
    def may_block(self, kind: str, payload: Any) -> bool:
        return False

    async def _model(self, request: tuple[int, dict[str, Any], Any]) -> Any:
        return await self.new_asker().ask(*request)


@contextlib.contextmanager
def lend(agent: MultiStepAgent) -> Iterator[_native.Agent]:
    """The native agent, whose Python model, tools and managed agents are served by threads until the block ends.

    Each conversation gets a sandbox of its own. What works on the agent's `memory` takes no part: its step
    callbacks, its answer checks and its overridden loop methods.
    """
    executor = getattr(agent, "python_executor", None)
    if agent._writes_code and not _blueprint.has_sandbox(agent):
        raise ValueError("An agent that serves many users needs a sandbox for each: choose a built-in executor_type.")
    approver = agent._approver()
    native = _blueprint.build(agent, executor, executor and executor._sandbox, approver=approver, is_shared=True)
    # Not the agent's own toolbox, which would keep one user's images where the next could name them.
    toolbox = Toolbox(_blueprint.callables_of(agent, executor), Values())
    toolbox.execute = agent._toolbox({}, toolbox.values).execute
    pump = Pump(native.requests(), _SharedRequests(agent, toolbox, approver))

    def serve() -> None:
        with contextlib.suppress(AgentError):
            for _ in pump.news():
                pass

    threading.Thread(target=serve, name="smolith-lender", daemon=True).start()
    try:
        yield native
    finally:
        pump.cancel()
