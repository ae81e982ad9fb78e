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


def boot(entry: str, sources: "dict[str, str]", cache: "str | None") -> None:
    """Runs `main` of the module `entry`. `cache` starts the name of a file that keeps the compiled code."""
    import os

    if sys.version_info < (3, 10):  # noqa: UP036
        os.write(2, f"it is Python {sys.version.split()[0]}, and smolith needs 3.10 or later".encode())
        os._exit(1)
    sys.path[:] = [folder for folder in sys.path if folder]
    try:
        install(_compiled(sources, f"{cache}.{sys.hexversion:x}") if cache else dict(sources))
        __import__(entry, fromlist=["main"]).main()
    except BaseException:
        sys.__excepthook__(*sys.exc_info())  # type: ignore[arg-type]
        os._exit(1)
    os._exit(0)


def _compiled(sources: "dict[str, str]", cache: str) -> "dict[str, str | CodeType]":
    import marshal
    import os

    try:
        with open(cache, "rb") as file:
            return dict(marshal.loads(file.read()))
    except (OSError, EOFError, TypeError, ValueError):
        codes = {name: compile(source, f"<{name}>", "exec") for name, source in sources.items()}
    try:
        os.makedirs(os.path.dirname(cache), 0o700, exist_ok=True)
        with open(f"{cache}.{os.getpid()}", "wb") as copy:
            marshal.dump(codes, copy)
        os.replace(copy.name, cache)
    except OSError:
        pass  # The next start compiles again.
    return dict(codes)
