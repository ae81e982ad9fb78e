"""Drives a native job from a thread or an event loop, serving its requests and passing on its news."""

from __future__ import annotations

import atexit
from collections.abc import AsyncGenerator, Generator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from .. import _native
from .._types.errors import interrupted
from . import calling, threads
from .calling import CancelScope

if TYPE_CHECKING:
    import asyncio

News = tuple[str, Any]

atexit.register(_native.shut_down)


class HeldRequest(NamedTuple):
    """A request that goes out with the news, for whoever reads them to answer."""

    ticket: _native.Ticket
    payload: Any


class RequestHandler:
    """Answers a job's requests."""

    async def serve(self, kind: str, payload: Any) -> Any:
        """The answer. Users' functions must be called through `calling.call`."""
        raise NotImplementedError(kind)

    def serve_blocking(self, kind: str, payload: Any) -> Any:
        """The same, off any loop. Coroutines would add a fifth to a tool's call, so those go straight to it."""
        return calling.finish(self.serve(kind, payload))

    def may_block(self, kind: str, payload: Any) -> bool:
        """Whether a lone request may be served on the caller's thread, while the job stands still."""
        return True

    def describe(self, kind: str, error: BaseException) -> tuple[str, str]:
        """The native error, as its kind and message, for an exception from `serve`."""
        return "callback", f"{type(error).__name__}: {error}"

    def explain(self, error: BaseException) -> BaseException:
        """The exception to raise for the error that ended the job."""
        return error


class JobDriver:
    """One job. Iterate over `news` or `async_news`, and then read `result`."""

    def __init__(self, job: _native.Job, server: RequestHandler | None = None) -> None:
        self.result: Any = None
        self._job = job
        self._server = server or RequestHandler()
        self._serving: dict[int, CancelScope] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._cancelled = False
        self._exit: BaseException | None = None

    def cancel(self) -> None:
        """Stops the job and whatever is being done for it. Any thread may call this."""
        self._cancelled = True
        self._job.cancel()
        for scope in list(self._serving.values()):
            scope.cancel()

    def news(self) -> Generator[News, None, None]:
        outer, home = calling.current_scope.get() or CancelScope(), CancelScope.blocking()
        outer.on_cancel(self.cancel)
        try:
            while True:
                letters = self._job.wait()
                for kind, ticket, payload in letters:
                    if ticket is None:
                        if self._is_over(kind, payload):
                            return
                        if kind != "abandon":
                            yield kind, payload
                    elif kind == "held":
                        yield "item", HeldRequest(ticket, payload)
                    else:
                        is_alone = not self._serving and (
                            len(letters) == 1 or sum(each[1] is not None for each in letters) == 1
                        )
                        self._start_blocking(kind, ticket, payload, CancelScope(home), is_alone)
        finally:
            outer.forget(self.cancel)
            self.cancel()

    async def async_news(self) -> AsyncGenerator[News, None]:
        import asyncio

        outer = calling.current_scope.get() or CancelScope()
        home = CancelScope(outer)
        loop = home.loop = asyncio.get_running_loop()
        outer.on_cancel(self.cancel)
        try:
            self._job.spawn()
            while True:
                for kind, ticket, payload in await threads.letters_of(self._job):
                    if ticket is not None:
                        self._start_task(kind, ticket, payload, CancelScope(home, on_loop=True), loop)
                    elif self._is_over(kind, payload):
                        return
                    elif kind != "abandon":
                        yield kind, payload
        finally:
            outer.forget(self.cancel)
            self.cancel()

    def _is_over(self, kind: str, payload: Any) -> bool:
        if self._exit is not None:
            raise self._exit
        if kind == "done":
            self.result = payload
            return True
        if self._cancelled:
            raise self._server.explain(interrupted())
        if kind == "failed":
            raise self._server.explain(payload)
        if kind == "abandon" and (scope := self._serving.get(payload)):
            scope.cancel()
        return False

    def _start_blocking(self, kind: str, ticket: _native.Ticket, payload: Any, scope: CancelScope, alone: bool) -> None:
        self._serving[ticket.id] = scope
        if alone and self._server.may_block(kind, payload):
            self._answer(kind, ticket, payload, scope)
            if self._exit is not None:
                raise self._exit
        else:
            threads.in_background(partial(self._answer, kind, ticket, payload, scope))

    def _answer(self, kind: str, ticket: _native.Ticket, payload: Any, scope: CancelScope) -> None:
        scope.ticket = ticket
        token = calling.current_scope.set(scope)
        try:
            try:
                if self._cancelled or not ticket.wanted:
                    return
                answer = self._server.serve_blocking(kind, payload)
            finally:
                # Before the answer, so that the next request finds itself alone.
                del self._serving[ticket.id]
                calling.current_scope.reset(token)
            ticket.answer(answer)
        except BaseException as error:
            self._fail(kind, ticket, scope, error)

    def _start_task(
        self, kind: str, ticket: _native.Ticket, payload: Any, scope: CancelScope, loop: asyncio.AbstractEventLoop
    ) -> None:
        self._serving[ticket.id] = scope
        task = loop.create_task(self._answer_on_loop(kind, ticket, payload, scope))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        scope.on_cancel(lambda: threads.call_on(loop, task.cancel))

    async def _answer_on_loop(self, kind: str, ticket: _native.Ticket, payload: Any, scope: CancelScope) -> None:
        scope.ticket = ticket
        calling.current_scope.set(scope)
        try:
            if not self._cancelled and ticket.wanted:
                ticket.answer(await self._server.serve(kind, payload))
        except BaseException as error:
            self._fail(kind, ticket, scope, error)
        finally:
            del self._serving[ticket.id]

    def _fail(self, kind: str, ticket: _native.Ticket, scope: CancelScope, error: BaseException) -> None:
        if isinstance(error, KeyboardInterrupt | SystemExit):
            self._exit = error
            self.cancel()
        elif not scope.cancelled:
            ticket.fail(self._server.describe(kind, error))


def wait(job: _native.Job, server: RequestHandler | None = None) -> Any:
    """Blocks until the job is done, and returns its result."""
    driver = JobDriver(job, server)
    for _ in driver.news():
        pass
    return driver.result


async def wait_async(job: _native.Job, server: RequestHandler | None = None) -> Any:
    """Awaits the job's result."""
    driver = JobDriver(job, server)
    async for _ in driver.async_news():
        pass
    return driver.result
