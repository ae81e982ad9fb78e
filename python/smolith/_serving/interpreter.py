"""A Python agent as a Rust one, for servers that hold many conversations with it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .. import _native
from .._bridge.jobs import JobDriver
from .._bridge.values import Values
from .._runtime import native_agent
from .._runtime.requests import Requests
from .._types.errors import AgentError
from ..tools._toolbox import Toolbox

if TYPE_CHECKING:
    from .._agents.base import MultiStepAgent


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
    if agent._writes_code and not native_agent.has_sandbox(agent):
        raise ValueError("An agent that serves many users needs a sandbox for each: choose a built-in executor_type.")
    approver = agent._approver()
    native = native_agent.build(agent, executor, executor and executor._sandbox, approver=approver, is_shared=True)
    # Not the agent's own toolbox, which would keep one user's images where the next could name them.
    toolbox = Toolbox(native_agent.callables_of(agent, executor), Values())
    toolbox.execute = agent._toolbox({}, toolbox.values).execute
    driver = JobDriver(native.requests(), _SharedRequests(agent, toolbox, approver))

    def serve() -> None:
        with contextlib.suppress(AgentError):
            for _ in driver.news():
                pass

    threading.Thread(target=serve, name="smolith-lender", daemon=True).start()
    try:
        yield native
    finally:
        driver.cancel()
