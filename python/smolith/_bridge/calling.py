"""Calling users' functions, sync or async, from a thread or a loop, in a way that can be cancelled."""

from __future__ import annotations

import contextlib
import contextvars
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from .. import _native
from .._types.errors import interrupted
from . import threads

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

current_scope: contextvars.ContextVar[CancelScope | None] = contextvars.ContextVar("smolith_scope", default=None)
#: The runs on whose behalf the current code is called, by their agents' ids, the innermost last.
active_runs: contextvars.ContextVar[dict[int, Any]] = contextvars.ContextVar("smolith_runs", default={})  # noqa: B039 (replaced, never changed)


class CancelScope:
    """A piece of work. Cancelling it cancels whatever it waits for, runs of other agents included."""

    __slots__ = ("_stops", "blocked", "cancelled", "loop", "on_loop", "request")

    def __init__(
        self, parent: CancelScope | None = None, request: _native.Request | None = None, *, on_loop: bool = False
    ) -> None:
        self.cancelled = False
        #: Whether the work is a task of `loop`, and so must not block.
        self.on_loop = on_loop
        #: The loop that awaits the run, which is where async tools belong.
        self.loop: asyncio.AbstractEventLoop | None = parent.loop if parent else None
        #: A loop that cannot turn until the work is done.
        self.blocked: asyncio.AbstractEventLoop | None = parent.blocked if parent else None
        #: The request that the work answers.
        self.request: _native.Request | None = request or (parent.request if parent else None)
        self._stops: list[Callable[[], object]] = []

    @classmethod
    def blocking(cls) -> CancelScope:
        """A scope for work that this thread is about to wait for."""
        inner = cls(current_scope.get())
        if (running := running_loop()) is not None:
            inner.loop, inner.blocked = None, running
        return inner

    def on_cancel(self, stop: Callable[[], object]) -> None:
        self._stops.append(stop)
        if self.cancelled:
            stop()

    def forget(self, stop: Callable[[], object]) -> None:
        self._stops.remove(stop)

    def cancel(self) -> None:
        self.cancelled = True
        for stop in self._stops.copy():
            stop()

    def is_abandoned(self) -> bool:
        """Whether the work is in vain, which a busy thread may not have been told yet."""
        return self.cancelled or (self.request is not None and not self.request.wanted)

    def check(self) -> None:
        if self.cancelled:
            raise interrupted()


def scope() -> CancelScope:
    """The scope of the current work. Outside any, one that nothing cancels."""
    return current_scope.get() or CancelScope()


def running_loop() -> asyncio.AbstractEventLoop | None:
    module = sys.modules.get("asyncio.events")
    return getattr(module, "_get_running_loop", lambda: None)()


def is_async(function: Any) -> bool:
    """Whether calling `function` is sure to return a coroutine at once."""
    code = getattr(function, "__code__", None)
    return bool(getattr(code, "co_flags", 0) & 0x80)  # inspect.CO_COROUTINE


def is_awaitable(result: object) -> bool:
    return hasattr(type(result), "__await__")


async def _await(result: Any) -> Any:
    while is_awaitable(result):
        result = await result
    return result


def resolve(result: Awaitable[T] | T) -> T:
    """Blocks until `result`, if it is awaitable, has a value. Works with or without a running loop."""
    if not is_awaitable(result):
        return result  # type: ignore[return-value]
    import asyncio

    outer, inner = scope(), CancelScope.blocking()
    loop = inner.loop or threads.spare_loop(inner.blocked)
    future = asyncio.run_coroutine_threadsafe(_await(result), loop)
    finished = threading.Event()
    future.add_done_callback(lambda _: finished.set())
    outer.on_cancel(future.cancel)
    try:
        while not finished.wait(0.04):  # Without a timeout, not every platform would notice Ctrl-C.
            pass
        outer.check()
        return future.result()
    finally:
        outer.forget(future.cancel)
        future.cancel()


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls a user's function for a request. It suspends only on a loop, where sync functions get a thread."""
    scope().check()
    if not scope().on_loop:
        return resolve(function(*args, **kwargs))
    if is_async(function):
        return await _await(function(*args, **kwargs))
    return await _await(await off_loop(lambda: function(*args, **kwargs)))


async def convert(function: Callable[[Any], Any], value: Any) -> Any:
    """Encodes or decodes a value, off the loop unless it is plain: a data frame can take a while."""
    if not scope().on_loop or _native.is_plain(value):
        return function(value)
    return await off_loop(lambda: function(value))


@contextlib.contextmanager
def shielded() -> Iterator[None]:
    """For cleaning up, which must go on though the work around it was cancelled."""
    token = current_scope.set(None)
    try:
        yield
    finally:
        current_scope.reset(token)


async def off_loop(function: Callable[[], Any]) -> Any:
    """Calls `function` on another thread."""
    import asyncio

    outer, loop = scope(), asyncio.get_running_loop()
    # A future refuses some exceptions, StopIteration among them, so they travel as results.
    outcome: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()
    inner = CancelScope(outer)

    def settle(result: Any, error: BaseException | None) -> None:
        if not outcome.done():
            outcome.set_result((result, error))

    def work() -> None:
        current_scope.set(inner)
        try:
            inner.check()
            threads.call_on(loop, settle, function(), None)
        except BaseException as error:
            threads.call_on(loop, settle, None, error)

    outer.on_cancel(inner.cancel)
    try:
        threads.in_background(work)
        result, error = await outcome
    except asyncio.CancelledError:
        inner.cancel()
        raise
    finally:
        outer.forget(inner.cancel)
    if error is not None:
        raise error
    return result


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that awaits only `call`, off any loop, where that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise RuntimeError("A request was suspended outside an event loop.")
