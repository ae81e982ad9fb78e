"""Values on their way to and from Rust. The codec is the sandbox's own, and is loaded only when needed."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from . import _media, _native


def guest(name: str) -> Any:
    """A module of the program that runs in the sandbox."""
    if "_smolith_guest" not in sys.modules:
        exec(_native.guest_installer(), {})
    return importlib.import_module(f"_smolith_guest.{name}")


class Values:
    """Converts the values of one conversation, and remembers the objects that crossed as records."""

    def __init__(self) -> None:
        self._objects: Any = None

    @property
    def objects(self) -> Any:
        if self._objects is None:
            self._objects = guest("values").Objects()
        return self._objects

    def dump(self, value: Any) -> Any:
        """Plain data or an `Encoded`, for Rust."""
        if _native.is_plain(value):
            return value
        form, buffers = guest("values").encode(value, self.objects)
        return _native.Encoded(form, [each if isinstance(each, bytes) else bytes(each) for each in buffers])

    def load(self, value: Any) -> Any:
        """The reverse of `dump`. Raises ValueError for a value that is forged, or whose original is gone."""
        if type(value) is not _native.Encoded:
            return value
        codec = guest("values")
        loaded = codec.decode(value.form(), value.buffers(), self.objects)
        return _media.decode(loaded.mime, loaded) if isinstance(loaded, codec.Media) else loaded
