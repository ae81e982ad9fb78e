"""Stops the model's code when the host says so, without losing its variables.

The host repeats the signal until the step ends, and kills the guest if it does not. When loading or saving state
outlasts a step's time, the host repeats another signal, which stops only the model's part in that.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import sys
import time

from . import channel
from .steps import STEP

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import FrameType
    from typing import Any, NoReturn

count = 0
# An interrupt came while a frame was being sent or read.
is_due = False
# Whether the command is one that loads or saves state.
is_between_steps = False
# How the names of the files that hold the model's code begin.
model_files: tuple[str, ...] = (STEP,)
# How many more of the host's signals the value that is being loaded may outlast, imports aside.
patience: int | None = None
# How often `Overdue` was raised. The code that it passes through may turn it into another exception.
overdue_count = 0
# The handlers that found nothing to interrupt.
_missed: set[Callable[[int, FrameType], None]] = set()


class Interrupted(KeyboardInterrupt):
    pass


class Overdue(BaseException):
    """Gives up one value, and not the whole command."""


def reset(between_steps: bool = False) -> None:
    global count, is_between_steps, patience
    count, is_between_steps, patience = 0, between_steps, None
    if between_steps:
        _signal.signal(_signal.SIGURG, _on_hurry)
    _signal.signal(_signal.SIGINT, _on_signal)


def interruptible(work: Callable[..., Any], *arguments: Any) -> Any:
    """Only what runs below this frame is interrupted."""
    global is_due
    try:
        return work(*arguments)
    finally:
        is_due = False


def check() -> None:
    """Raises if the step is being stopped."""
    global is_due
    if count:
        is_due = False
        raise Interrupted


def unwind(error: BaseException) -> NoReturn:
    """Raises `error`, and again from inside the model's `except` block if that catches it."""

    def again(frame: FrameType, event: str, argument: object) -> Any:
        if event == "line":
            raise error
        return again

    sys.settrace(lambda *_: None)
    for frame in stack(sys._getframe()):
        if frame.f_code.co_filename.startswith(STEP):
            frame.f_trace = again
    raise error


def stop_other_threads() -> None:
    """Threads that still run the model's code would slow every later step."""
    for thread, top in sys._current_frames().items():
        files = {frame.f_code.co_filename for frame in stack(top)}
        is_busy = any(file.startswith(STEP) for file in files) and f"<{channel.__name__}>" not in files
        if is_busy and thread != _thread.get_ident():
            import ctypes

            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(SystemExit))


def slice_sleep() -> None:
    """Pyodide notices a signal only between sleeps, and mostly in its event loop, where the code has no frame."""
    whole = time.sleep

    def sleep(seconds: float) -> None:
        end = time.monotonic() + seconds
        whole(min(seconds, 0.02))
        while (left := end - time.monotonic()) > 0:
            _missed.clear()
            whole(min(left, 0.02))
            for handler in list(_missed):
                handler(0, sys._getframe())

    time.sleep = sleep  # type: ignore[assignment]


def _on_signal(number: int, top: FrameType | None) -> None:
    global count, is_due
    frames = list(stack(top))
    if not any(frame.f_code is interruptible.__code__ for frame in frames):
        _missed.add(_on_signal)
        return
    count += 1
    if any(frame.f_globals is vars(channel) for frame in frames):
        is_due = True
        return
    if count > 2:
        unwind(Interrupted())
    raise Interrupted


def _on_hurry(number: int, top: FrameType | None) -> None:
    global overdue_count, patience
    files = [frame.f_code.co_filename for frame in stack(top)]
    if f"<{__name__}>" not in files:
        _missed.add(_on_hurry)
    if not is_between_steps or f"<{channel.__name__}>" in files:
        return
    if patience is not None and not any(file.startswith("<frozen importlib") for file in files):
        patience -= 1
    if (patience is not None and patience <= 0) or any(file.startswith(model_files) for file in files):
        overdue_count += 1
        raise Overdue("the code ran past the time limit")


def stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back
