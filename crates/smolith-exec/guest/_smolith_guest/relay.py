"""Runs the guest where the host can reach it only through a stream: in a container, or on another machine.

The relay forks the worker and stays beside it. It passes frames on, turns an empty frame into an interrupt,
and kills the worker and removes its files when the stream ends, whatever the worker is doing.
"""

from __future__ import annotations

import _queue  # type: ignore[import-not-found]
import _signal  # type: ignore[import-not-found]
import _struct  # type: ignore[import-not-found]
import _thread
import os
import sys

from . import confine, worker
from .channel import HEADER
from .workspace import remove_tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def main() -> None:
    root = os.path.realpath(f"{os.environ.get('TMPDIR') or '/tmp'}/smolith-{os.urandom(8).hex()}")
    os.mkdir(root, 0o700)
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        os.setsid()
        os.close(writer)
        confine.prepare()
        worker.serve(worker.Worker(), reader, os.dup(1), None, root)
        return
    os.close(reader)
    _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
    for number in (_signal.SIGHUP, _signal.SIGTERM):
        _signal.signal(number, lambda *_: _signal_group(pid, _signal.SIGKILL))
    chunks: Any = _queue.SimpleQueue()
    _thread.start_new_thread(_listen, (pid, chunks))
    _thread.start_new_thread(_forward, (chunks, writer))
    # As the first process of a container, the relay also inherits orphans.
    while (ended := os.wait())[0] != pid:
        continue
    _signal_group(pid, _signal.SIGKILL)
    remove_tree(root)
    status = os.waitstatus_to_exitcode(ended[1])
    os._exit(status if status >= 0 else 128 - status)


def _listen(pid: int, chunks: Any) -> None:
    stream = sys.stdin.buffer
    try:
        while header := stream.read(HEADER.size):
            size, count = HEADER.unpack(header)
            if size == 0:
                _signal_group(pid, _signal.SIGINT)
                continue
            sizes = stream.read(8 * count)
            chunks.put(header + sizes)
            size += sum(_struct.unpack(f"<{count}Q", sizes))
            while size and (chunk := stream.read(min(size, 1 << 20))):
                chunks.put(chunk)
                size -= len(chunk)
    finally:
        _signal_group(pid, _signal.SIGKILL)


def _forward(chunks: Any, writer: int) -> None:
    """In a thread of its own, so that a worker that does not read cannot keep the relay from listening."""
    try:
        while True:
            rest = memoryview(chunks.get())
            while rest:
                rest = rest[os.write(writer, rest) :]
    except OSError:
        return


def _signal_group(pid: int, number: int) -> None:
    # Until the worker has made its group, it has only its own id.
    for target in (-pid, pid):
        try:
            return os.kill(target, number)
        except OSError:
            continue
