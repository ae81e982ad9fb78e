"""The folder that the code works in."""

from __future__ import annotations

import os
import stat
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Listing = dict[str, os.stat_result]

# File times are coarse: a file this fresh could change again and keep its size and time.
_FRESH_NANOSECONDS = 30_000_000


def listing(root: str) -> Listing:
    """The plain files and folders under `root`, by relative name. Links are left out."""
    found: Listing = {}
    folders = [""]
    while folders:
        folder = folders.pop()
        try:
            for entry in list(os.scandir(f"{root}/{folder}")):
                if entry.is_dir(follow_symlinks=False):
                    folders.append(f"{folder}{entry.name}/")
                elif not entry.is_file(follow_symlinks=False):
                    continue
                found[folder + entry.name] = entry.stat()
        except OSError:
            continue
    return found


def is_folder(status: os.stat_result) -> bool:
    return stat.S_ISDIR(status.st_mode)


def read(root: str, name: str) -> bytes:
    with open(f"{root}/{name}", "rb") as file:
        return file.read()


def write(root: str, name: str, data: Any) -> None:
    path = f"{root}/{name}"
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if os.path.lexists(path):
        os.unlink(path)
    with open(path, "wb") as file:
        file.write(data)


class Changes:
    """Finds the files that differ from when it last saw them."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._seen: dict[str, tuple[tuple[int, ...], int | None]] = {}

    def since_last(self, files: Listing) -> list[str]:
        self._seen = {name: seen for name, seen in self._seen.items() if name in files}
        return [name for name, status in files.items() if not is_folder(status) and self.see(name, status)]

    def see(self, name: str, status: os.stat_result) -> bool:
        """Notes the file's state, and returns whether that is news."""
        stamp = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
        old_stamp, old_content = self._seen.get(name, (None, None))
        is_fresh = time.time_ns() - status.st_ctime_ns < _FRESH_NANOSECONDS
        is_in_doubt = stamp == old_stamp and old_content is not None
        content = None
        if (is_fresh or is_in_doubt) and status.st_size < 1 << 20:
            try:
                content = hash(read(self._root, name))
            except OSError:
                return False
        self._seen[name] = (stamp, content if is_fresh else None)
        return stamp != old_stamp or (is_in_doubt and content != old_content)

    def forget(self, name: str) -> None:
        self._seen.pop(name, None)


def remove_tree(root: str) -> None:
    """Removes a folder however deep it is, and whatever modes its folders have."""
    folders, moved = [root], 0
    while folders:
        folder = folders.pop()
        try:
            for entry in list(os.scandir(folder)):
                if entry.is_dir(follow_symlinks=False):
                    # Moved to the top, so that no path grows too long.
                    moved += 1
                    os.chmod(entry.path, 0o700)
                    folders.append(f"{root}/.{os.getpid()}-{time.time_ns()}-{moved}")
                    os.rename(entry.path, folders[-1])
                else:
                    os.unlink(entry.path)
            if folder != root:
                os.rmdir(folder)
        except OSError:
            continue
    try:
        os.rmdir(root)
    except OSError:
        return
