"""Adjusts modules once they are imported, so that the guest need not import them itself."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_waiting: dict[str, Callable[[Any], object]] = {}


def on_import(name: str, adjust: Callable[[Any], object]) -> None:
    if name in sys.modules:
        adjust(sys.modules[name])
    else:
        _waiting[name] = adjust


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _waiting:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, specs), None)
        if spec is not None:
            spec.loader = _Loader(spec.loader, _waiting[name])
        return spec


class _Loader:
    def __init__(self, loader: Any, adjust: Callable[[Any], object]) -> None:
        self.loader, self.adjust = loader, adjust

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        self.adjust(module)


sys.meta_path.insert(0, _Finder())
