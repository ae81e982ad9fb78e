"""Saves the interpreter's state as named parts, and brings it back in another process.

| Part | Holds |
|---|---|
| `index` | The format, the variables in order, the files and folders, and what could not be saved |
| `chance` | The random generators |
| `source/<step n>` | A step's code, for tracebacks |
| `variable/NAME/N` | A variable's pickle (0) and its large buffers |
| `file/PATH` | A file of the workspace |
"""

from __future__ import annotations

import _pickle
import os
import sys
from binascii import crc32

from . import interrupts, pickling, workspace
from .records import Linked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .worker import Worker

_FORMAT = 1
# The host signals 20 times a second, so these allow two seconds, and one more for each megabyte.
_PATIENCE = 40
_BYTES_PER_SIGNAL = 50_000


class State:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._files = workspace.Changes(worker.root)
        self._digests: dict[str, object] = {}
        # Steps are only ever added, so they need no digests.
        self._sources_saved = 0
        self._unpicklable: set[str] = set()
        # The variables that the last checkpoint gave up for taking too long.
        self.overdue: set[str] = set()
        pickling.tools = lambda: worker.tools.functions

    def checkpoint(self, whole: bool) -> tuple[dict[str, Any], list[str]]:
        """The parts that changed, or the `whole` state, and the names of the parts that are gone."""
        if whole:
            self._digests, self._sources_saved = {}, 0
        worker = self._worker
        changed: dict[str, Any] = {}
        digests: dict[str, object] = {}
        room = worker.channel.limit - (1 << 20)

        def offer(parts: dict[str, Any]) -> bool:
            nonlocal room
            sums = {name: (len(data), crc32(data)) for name, data in parts.items()}
            news = {name: data for name, data in parts.items() if self._digests.get(name) != sums[name]}
            if (size := sum(map(len, news.values()))) > room:
                return False
            room -= size
            changed.update(news)
            digests.update(sums)
            return True

        variables = worker.variables()
        saved: dict[str, int] = {}
        for name, pieces in self._pickle(variables).items():
            if not offer({f"variable/{name}/{at}": piece for at, piece in enumerate(pieces)}):
                break  # Later pickles may refer to this one.
            saved[name] = len(pieces)

        files = workspace.listing(worker.root)
        news = set(self._files.since_last(files))
        for name, status in files.items():
            part = f"file/{name}"
            if name not in news and part in self._digests:
                digests[part] = self._digests[part]
            elif not workspace.is_folder(status) and status.st_size <= room and name.isprintable():
                try:
                    offer({part: workspace.read(worker.root, name)})
                except (OSError, MemoryError):
                    self._files.forget(name)

        index = {
            "format": _FORMAT,
            "variables": saved,
            "lost": [name for name in variables if name not in saved],
            "modules": sorted(worker.imported),
            "files": {name: workspace.is_folder(status) for name, status in files.items()},
            "folder": worker.current_folder(),
        }
        unsaved = zip(range(len(worker.sources) - self._sources_saved), reversed(worker.sources), strict=False)
        sources = {f"source/{name}": worker.sources[name].encode() for _, name in unsaved}
        if (size := sum(map(len, sources.values()))) <= room:
            changed.update(sources)
            room, self._sources_saved = room - size, len(worker.sources)
        room += 1 << 20
        offer({"index": _pickle.dumps(index, 5), "chance": _pickle.dumps(worker.chance.state(), 5)})
        removed = [name for name in self._digests if name not in digests]
        self._digests = digests
        return changed, removed

    def _pickle(self, variables: dict[str, Any]) -> dict[str, list[Any]]:
        # Whatever pickles as "this name in __main__" could not be read back: better that it fails now.
        main, sys.modules["__main__"] = sys.modules["__main__"], type(sys)("__main__")
        try:
            suspects = self._unpicklable & variables.keys()
            self._unpicklable, self.overdue = set(), set()
            for name in suspects:
                self._add(pickling.Dump(), name, variables[name])
            while True:
                dump, pickles = pickling.Dump(), {}
                for name, value in variables.items():
                    if name not in self._unpicklable:
                        if (pieces := self._add(dump, name, value)) is None:
                            break
                        pickles[name] = pieces
                else:
                    return pickles
        finally:
            sys.modules["__main__"] = main

    def _add(self, dump: pickling.Dump, name: str, value: object) -> list[Any] | None:
        before = interrupts.overdue_count
        try:
            return dump.add(value)
        except (Exception, interrupts.Overdue):
            self._unpicklable.add(name)
            if interrupts.overdue_count > before:
                self.overdue.add(name)
            return None

    def restore(self, parts: dict[str, Any]) -> list[str]:
        """Returns the names of the variables and files that did not come back."""
        if "index" not in parts:
            return []
        index = _pickle.loads(parts["index"]) if parts["index"] else {}
        if index.get("format") != _FORMAT:
            return ["all variables and files"]
        worker = self._worker
        for name in [name for name in parts if name.startswith("source/")]:
            worker.sources[name.removeprefix("source/")] = parts.pop(name).decode()
        self._sources_saved = len(worker.sources)
        self._digests = {name: (len(data), crc32(data)) for name, data in parts.items()}
        worker.namespace["__sources__"] = worker.sources
        lost_files = self._restore_files(index["files"], parts)
        for name in index["modules"]:
            try:
                __import__(name)
                worker.imported.add(name)
            except (Exception, interrupts.Overdue):
                continue  # A variable that needs it is reported below.
        lost = self._restore_variables(index["variables"], parts)
        worker.chance.restore(_pickle.loads(parts["chance"]))
        if os.path.isdir(folder := os.path.join(worker.root, index["folder"])):
            os.chdir(folder)
        return [name for name in index["lost"] + lost if name not in worker.namespace] + lost_files

    def _restore_files(self, files: dict[str, bool], parts: dict[str, Any]) -> list[str]:
        root = self._worker.root
        for name, status in workspace.listing(root).items():
            if name not in files and not workspace.is_folder(status):
                os.unlink(f"{root}/{name}")
        for name, is_folder in files.items():
            if is_folder:
                os.makedirs(f"{root}/{name}", exist_ok=True)
            elif f"file/{name}" in parts:
                workspace.write(root, name, parts[f"file/{name}"])
        present = workspace.listing(root)
        self._files.since_last(present)
        self._worker.returned.since_last(present)
        return [name for name in files if name not in present]

    def _restore_variables(self, saved: dict[str, int], parts: dict[str, Any]) -> list[str]:
        namespace, names = self._worker.namespace, list(saved)
        pickles = [[parts[f"variable/{name}/{at}"] for at in range(saved[name])] for name in names]
        read = pickling.reader(pickles)
        for at, name in enumerate(names):
            try:
                # A pickle can call any function, such as `time.sleep`, with no frame of the model's.
                interrupts.patience = _PATIENCE + len(pickles[at][0]) // _BYTES_PER_SIGNAL
                value = read()
            except (Exception, interrupts.Overdue):
                return names[at:]  # Later pickles may refer to this one.
            finally:
                interrupts.patience = None
            # A record that this host has just given refers to a live object, and the saved one does not.
            if not (isinstance(value, Linked) and value._reference and isinstance(namespace.get(name), Linked)):
                namespace[name] = value
        return []
