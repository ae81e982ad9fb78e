"""Modules imported from the sandbox's own files are saved as their variables, like the code's own.

Importing them again would repeat their effects, forget what changed in them, and read files that may have changed.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_Module = type(sys)
# The import system sets these.
_MADE = ("__name__", "__loader__", "__spec__", "__builtins__", "__cached__", "__package__", "__warningregistry__")

# The file of each, by name, as of the last `find`.
files: dict[str, str] = {}


def find(root: str) -> None:
    files.clear()
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is _Module and name != "__main__" else None
        is_own = type(file) is str and file.endswith(".py") and (file.startswith(f"{root}/") or file[0] != "/")
        if is_own and "/site-packages/" not in str(file):
            files[name] = str(file)


def variables() -> dict[str, Any]:
    """Each as `MODULE.NAME`."""
    scopes = {module: vars(sys.modules[module]) for module in files}
    return {
        f"{module}.{name}": value
        for module, scope in scopes.items()
        for name, value in list(scope.items())
        if name not in _MADE
    }


def make_empty(saved: dict[str, str]) -> None:
    from importlib import import_module, util

    for name, file in sorted(saved.items()):
        spec: Any = util.spec_from_file_location(name, os.path.abspath(file))
        sys.modules[name] = module = util.module_from_spec(spec)
        files[name] = file
        package, _, last = name.rpartition(".")
        try:
            # A folder with no `__init__.py` has no variables to bring this back.
            package and setattr(import_module(package), last, module)  # type: ignore[func-returns-value]
        except ImportError:
            continue
