"""Sends the host those parts of the state that it does not have."""

from __future__ import annotations

from _blake2 import blake2b

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from .channel import Channel

_BATCH_BYTES = 1 << 20
# What the host counts for a part besides its name and data.
_OVERHEAD = 256


class TooLarge(Exception):
    pass


class Parts:
    def __init__(self, channel: Channel, budget: int) -> None:
        self._channel, self._budget = channel, budget
        self.largest = channel.limit - (1 << 16)
        # The digest of each part that the host has, unless it is not known.
        self.stored: dict[str, bytes | None] = {}
        self.begin()

    def begin(self) -> None:
        self._current: dict[str, bytes | None] = {}
        self._batch: dict[str, Any] = {}
        self._batch_size, self._room = 0, self._budget

    def offer(self, parts: dict[str, Any], is_needed: bool = False) -> None:
        """Takes all of them, or none. Room is kept for those that are needed to read the others."""
        if any(len(data) > self.largest for data in parts.values()):
            raise TooLarge
        digests = {name: digest(data) for name, data in parts.items()}
        sizes = {
            name: len(data) + len(name) + _OVERHEAD
            for name, data in parts.items()
            if self.stored.get(name) != digests[name]
        }
        if sum(sizes.values()) > self._room and not is_needed:
            raise TooLarge
        self._current.update(digests)
        for name, size in sizes.items():
            if self._batch and self._batch_size + size > _BATCH_BYTES:
                self._flush()
            self._batch[name] = parts[name]
            self._batch_size, self._room = self._batch_size + size, self._room - size
        if self._batch_size > _BATCH_BYTES:
            self._flush()

    def keep(self, names: Iterable[str]) -> None:
        """These are known to be as the host has them."""
        self._current.update((name, self.stored.get(name)) for name in names)

    def finish(self) -> tuple[dict[str, Any], list[str]]:
        """The parts that are not sent yet, and the names of those that are gone."""
        rest, removed = self._batch, [name for name in self.stored if name not in self._current]
        self.stored = self._current
        self.begin()
        return rest, removed

    def _flush(self) -> None:
        self._channel.send("parts", list(self._batch), list(self._batch.values()))
        self._batch, self._batch_size = {}, 0


def digest(data: Any) -> bytes:
    if len(data) < 1 << 20:
        return blake2b(data, digest_size=32).digest()
    # Twice as fast, but it takes milliseconds to import.
    from hashlib import sha256

    return sha256(data).digest()
