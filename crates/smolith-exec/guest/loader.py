"""Makes the guest importable from memory, since a sandbox need not have it on disk."""

import sys
from _frozen_importlib import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, ModuleType


class Loader:
    """Finds and loads modules given as source or as code, by their full names."""

    def __init__(self, modules: "dict[str, str | CodeType]") -> None:
        self.modules = modules

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name not in self.modules:
            return None
        return ModuleSpec(name, self, is_package="." not in name)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: "ModuleType") -> None:
        code = self.modules[module.__name__]
        if isinstance(code, str):
            code = compile(code, f"<{module.__name__}>", "exec")
        exec(code, module.__dict__)


def install(modules: "dict[str, str | CodeType]") -> None:
    sys.meta_path.insert(0, Loader(modules))
