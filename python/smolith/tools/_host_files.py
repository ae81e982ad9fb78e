"""Which of this machine's files a model may name, for tools that would send them elsewhere."""

from __future__ import annotations

import contextvars
import io
import os
import stat
import sys
import time
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from .._bridge.calling import active_runs
from .._bridge.values import Values

# The kernel stamps files from a clock that ticks this coarsely.
_CLOCK_TICK = 0.02
# O_PATH, where there is one, passes through a folder that may not be listed.
_PASS_THROUGH = getattr(os, "O_PATH", os.O_RDONLY)

_call: contextvars.ContextVar[ModelCall | None] = contextvars.ContextVar("smolith_model_call", default=None)
#: The real path of each file that a conversation was given or made, by the names that it has there.
_known: weakref.WeakKeyDictionary[Values, dict[str, str]] = weakref.WeakKeyDictionary()


def _may_upload() -> bool:
    """Only Gradio's client uploads files, so other programs are spared searching their values for paths."""
    return "gradio_client" in sys.modules


def note_given(run: Any, files: list[Any], arguments: Any) -> None:
    """Remembers the files that come with a task. A managed agent's variables are a model's word, and do not count."""
    variables = [arguments, run.conversation.state] if _may_upload() and not run.delegation else []
    for path in filter(os.path.isfile, _paths_in([files, variables])):
        names = (os.path.basename(path), os.path.abspath(path))
        _known.setdefault(run.values, {}).update(dict.fromkeys(names, os.path.realpath(path)))


class ModelCall:
    """Encloses a call of a tool whose arguments a model chose."""

    def __init__(self, conversation: Values, arguments: Any) -> None:
        self._conversation, self._arguments = conversation, arguments
        self._is_watched = _may_upload()
        if self._is_watched:
            self._started = time.time() - _CLOCK_TICK
            self._existed = {os.path.realpath(path) for path in _paths_in(arguments) if os.path.isfile(path)}

    def __enter__(self) -> ModelCall:
        self._token = _call.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _call.reset(self._token)

    def note_result(self, result: Any) -> None:
        """Remembers the files that the tool made. One that it merely names, as a listing does, is not the model's."""
        if not self._is_watched:
            return
        for path in filter(os.path.isfile, _paths_in(result)):
            real = os.path.realpath(path)
            if real not in self._existed and os.path.getmtime(real) >= self._started:
                for conversation in self._conversations():
                    _known.setdefault(conversation, {})[os.path.abspath(path)] = real

    def _conversations(self) -> list[Values]:
        return [self._conversation, *(run.values for run in _runs())]

    def names(self, path: str) -> bool:
        """Whether the path is the model's word. A managed agent's variables are its manager's model's."""
        said = [self._arguments, *(run.conversation.state for run in _runs() if run.delegation)]
        return os.path.abspath(path) in map(os.path.abspath, _paths_in(said))

    def open(self, path: str, allowed: Iterable[str]) -> BinaryIO | None:
        """The file, if it is one of the agent's."""
        runs = _runs()
        for run in reversed(runs):
            if path in run.conversation.files:
                return io.BytesIO(run.conversation.files[path])
        for conversation in self._conversations():
            known = _known.get(conversation, {})
            if real := known.get(path) or known.get(os.path.abspath(path)):
                return _open_without_links(real)
        from pathlib import Path

        real = os.path.realpath(path)
        roots = [*allowed, *_readable_by(runs[-1].conversation.python_executor if runs else None)]
        is_allowed = any(Path(real).is_relative_to(os.path.realpath(root)) for root in roots)
        return _open_without_links(real) if is_allowed else None


def open_for_upload(path: str, allowed: Iterable[str]) -> BinaryIO:
    """Opens any file that the program names, but only the agent's own if a model does."""
    call = _call.get()
    if call is None or not call.names(path):
        return open(path, "rb")
    if (file := call.open(path, allowed)) is None:
        raise PermissionError(
            f"{path!r} is not a file that this agent was given or that its tools made. For a file that your code "
            "wrote, pass its content: open(name, 'rb').read(). The user can permit others with `allow_paths`."
        )
    return file


def _runs() -> list[Any]:
    """The run under way, after those of its managers."""
    return list(active_runs.get().values())


def _readable_by(executor: Any) -> list[str]:
    """What code could read for itself."""
    if getattr(executor, "_is_unconfined", False):
        return [os.sep]
    options = getattr(executor, "_options", {})
    return list(_paths_in([options.get("read"), options.get("write")]))


def _open_without_links(real: str) -> BinaryIO:
    """Code that may write to a folder could put a link in the file's way after it was checked."""
    from pathlib import Path

    *folders, name = Path(real).parts
    descriptor = os.open(os.sep, os.O_RDONLY)
    try:
        for part, access in [*((folder, _PASS_THROUGH) for folder in folders), (name, os.O_RDONLY)]:
            inner = os.open(part, access | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = inner
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise PermissionError(f"{real!r} is not a plain file.")
        return open(os.dup(descriptor), "rb")
    finally:
        os.close(descriptor)


def _paths_in(value: Any) -> Iterator[str]:
    """Every text and path in a value, however deep."""
    pending, seen = [value], set()
    while pending:
        each = pending.pop()
        if isinstance(each, str | os.PathLike):
            yield os.fsdecode(each)
        elif isinstance(each, dict | list | tuple | set | frozenset) and id(each) not in seen:
            seen.add(id(each))
            pending += each.values() if isinstance(each, dict) else each
