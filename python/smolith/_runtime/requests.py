"""Serves what Rust asks of an agent's model, tools, managed agents and approver."""

from __future__ import annotations

import contextvars
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .. import _native
from .._bridge import calling
from .._bridge.jobs import RequestHandler
from .._types.errors import AgentError, AgentGenerationError
from ..tools._toolbox import Toolbox, failure_of
from .native_agent import overrides
from .python_model import PythonModel

if TYPE_CHECKING:
    from .._agents.base import MultiStepAgent


@dataclass
class Delegation:
    """A manager's call of a managed agent."""

    manager: _native.Manager
    approver: Any


delegation: contextvars.ContextVar[Delegation | None] = contextvars.ContextVar("smolith_commission", default=None)


class Requests(RequestHandler):
    """The requests that need no memory."""

    def __init__(self, agent: MultiStepAgent, toolbox: Toolbox, approver: Any) -> None:
        self.agent = agent
        self.toolbox = toolbox
        self.approver = approver
        self.asker = self.new_asker()
        #: The exception behind the last error that Rust was given, and that error's kind.
        self._cause: tuple[str, BaseException] | None = None

    def new_asker(self) -> PythonModel:
        agent = self.agent
        offered = None if agent._writes_code else lambda: [*agent.tools.values(), *agent.managed_agents.values()]
        return PythonModel(agent.model, offered)

    async def serve(self, kind: str, payload: Any) -> Any:
        return await self._dispatch(kind, payload)

    def serve_blocking(self, kind: str, payload: Any) -> Any:
        return self.toolbox.call(*payload) if kind == "tool" else calling.finish(self._dispatch(kind, payload))

    def _dispatch(self, kind: str, payload: Any) -> Any:
        return getattr(self, f"_{kind}")(payload)

    async def _tool(self, call: tuple[str, Any]) -> Any:
        return await self.toolbox.call_on_loop(*call)

    async def _needs_approval(self, call: tuple[str, Any]) -> bool:
        return await self.toolbox.needs_approval(*call)

    async def _model(self, request: tuple[int, dict[str, Any], Any]) -> Any:
        return await self.asker.ask(*request)

    async def _approval(self, approval: dict[str, Any]) -> Any:
        from ..approvals import Approval, _wire_of

        return _wire_of(await calling.call(self.approver, Approval(**approval)))

    async def _delegate(self, request: tuple[str, str, Any, _native.Manager]) -> Any:
        name, task, variables, manager = request
        managed, values = self.agent.managed_agents[name], self.toolbox.values
        # The approver goes along, since this thread may be too busy running the agent to be asked later.
        token = delegation.set(Delegation(manager, self.approver))
        try:
            given = values.load_arguments(variables)
            more = {"additional_args": given} if given else {}
            if self.toolbox.execute is not None:
                report = await calling.call(self.toolbox.execute, name, {"task": task, **more})
            else:
                report = await calling.call(_entry_of(managed), task, **more)
            return await calling.convert(values.dump, report), None
        except Exception as error:
            return None, failure_of(error)
        finally:
            delegation.reset(token)

    def describe(self, kind: str, error: BaseException) -> tuple[str, str]:
        cause = getattr(error, "kind", None) if isinstance(error, AgentError) else None
        if cause is None and kind == "model":
            cause = "context_full" if _native.says_context_is_full(str(error)) else "model"
        cause = cause or "callback"
        if kind == "model" and not isinstance(error, AgentGenerationError):
            failure = AgentGenerationError(f"The model failed: {type(error).__name__}: {error}")
            failure.kind, failure.__cause__, error = cause, error, failure
        self._cause = (cause, error)
        # Rust stores this text, and an SDK's own might quote a key.
        return cause, f"Python's {kind} raised {type(error.__cause__ or error).__name__}"

    def explain(self, error: BaseException) -> BaseException:
        (kind, cause), self._cause = self._cause or (None, error), None
        return cause if kind == getattr(error, "kind", None) else error


def _entry_of(managed: Any) -> Any:
    """On a loop, an agent that is called the usual way needs no thread."""
    scope = calling.current_scope.get()
    is_usual = hasattr(managed, "_acall") and not overrides(managed, "__call__") and not overrides(managed, "run")
    return managed._acall if is_usual and scope is not None and scope.on_loop else managed
