"""Runs the guest where the host can reach it only through a stream: in a container, or on another machine.

The relay forks the worker and stays beside it. It passes frames on, turns controls into signals, and kills the worker
when it has computed for too long or the stream ends, whatever it is doing. Then it removes the worker's files.
"""

from __future__ import annotations

import _queue  # type: ignore[import-not-found]
import _signal  # type: ignore[import-not-found]
import _struct  # type: ignore[import-not-found]
import _thread
import os
import sys
import time

from . import confine, worker
from .channel import HEADER
from .workspace import remove_tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SIGNALS = {0: _signal.SIGINT, 1: _signal.SIGURG}
_INTERVAL_SECONDS = 0.25
# The host can stop the code without costing it its variables, so it gets to go first.
_MARGIN_SECONDS = 1


class _Clock:
    """Counts the time in which the worker or its children compute. The host cannot see that during a tool call."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._left = float("inf")
        self.has_run_out = False

    def begin(self, seconds: float) -> None:
        self._left = seconds + _MARGIN_SECONDS

    def run(self) -> None:
        looked, before = time.monotonic(), self._processor_times()
        while self._left > 0:
            time.sleep(_INTERVAL_SECONDS)
            now, times = time.monotonic(), self._processor_times()
            # A process that has come or gone may have worked all the while, and taken its record along.
            worked = sum(times.values()) - sum(before.values()) if times.keys() == before.keys() else now - looked
            self._left -= min(worked, now - looked)
            looked, before = now, times
        self.has_run_out = True
        _signal_group(self._pid, _signal.SIGKILL)

    def _processor_times(self) -> dict[int, float]:
        times, own = {}, os.getpid()
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            try:
                # In a container every other process is the code's, even one that has left the worker's session.
                if pid != own and (own == 1 or os.getsid(pid) == self._pid):
                    with open(f"/proc/{pid}/stat", "rb") as file:
                        ticks = file.read().rpartition(b")")[2].split()[11:13]
                    times[pid] = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
            except OSError:
                continue  # It ended just now.
        return times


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
    clock = _Clock(pid)
    if sys.platform == "linux":
        _thread.start_new_thread(clock.run, ())
    _thread.start_new_thread(_listen, (pid, chunks, clock))
    _thread.start_new_thread(_forward, (chunks, writer))
    # As the first process of a container, the relay also inherits orphans.
    while (ended := os.wait())[0] != pid:
        continue
    _signal_group(pid, _signal.SIGKILL)
    remove_tree(root)
    status = -_signal.SIGXCPU if clock.has_run_out else os.waitstatus_to_exitcode(ended[1])
    os._exit(status if status >= 0 else 128 - status)


def _listen(pid: int, chunks: Any, clock: _Clock) -> None:
    stream = sys.stdin.buffer
    try:
        while header := stream.read(HEADER.size):
            size, count = HEADER.unpack(header)
            if size == 0:
                if count in _SIGNALS:
                    _signal_group(pid, _SIGNALS[count])
                else:
                    clock.begin(count / 1000)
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
