"""What a process uses together with all below it, so that sandboxes count."""

import contextlib
from collections.abc import Callable

import psutil


def tree_mib(root: psutil.Process) -> float:
    """The proportional set size."""
    return _total(root, lambda process: process.memory_full_info().pss) / 2**20


def tree_seconds(root: psutil.Process) -> float:
    """The processor time."""
    return _total(root, lambda process: sum(process.cpu_times()[:4]))


def _total(root: psutil.Process, measure: Callable[[psutil.Process], float]) -> float:
    amount = 0.0
    # Any of them may end meanwhile.
    with contextlib.suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                amount += measure(process)
    return amount
