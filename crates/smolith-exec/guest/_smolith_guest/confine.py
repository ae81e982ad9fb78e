"""Shuts the guest in before it runs any of the model's code. The host chose the rules; this applies them."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import _struct  # type: ignore[import-not-found]
import _thread
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

_HAS_LIMITS = sys.platform not in ("emscripten", "win32")
if _HAS_LIMITS:
    import resource

# Stands for the guest's process id in the seccomp program: see `seccomp.rs`.
_OWN_PID = _struct.pack("=I", 0x7E57_91D5)
# Memory that only the guest's own work may use, so that it can report a MemoryError.
_RESERVE = 64 << 20
_PR_SET_PDEATHSIG, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 1, 22, 38
_LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT_SELF, _READ_FILE = 445, 446, 4

_libc: Any = None
_memory = 0
_is_reserve_released = False


def load_libc() -> Any:
    global _libc
    if _libc is None:
        import ctypes

        _libc = ctypes.CDLL(None, use_errno=True)
        _libc.prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
        _libc.syscall.argtypes = [ctypes.c_long] * 5
        _libc.capset.argtypes = [ctypes.c_char_p] * 2
    return _libc


def die_with_parent() -> None:
    if sys.platform == "linux":
        _checked("prctl", load_libc().prctl(_PR_SET_PDEATHSIG, _signal.SIGKILL, 0, 0, 0))


def become(argv: list[str], stream: int) -> NoReturn:
    """Turns into a program that starts another guest on `stream`, inside a sandbox of its own making."""
    for descriptor in (0, 1, 2):
        os.dup2(stream, descriptor)
    # The interrupt goes to the whole process group, and is not meant for the wrapper.
    _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
    os.execv(argv[0], argv)


def enter(settings: dict[str, Any], buffers: list[Any], ruleset: int | None, root: str | None) -> dict[str, Any]:
    """Returns the settings, with the folders filled in."""
    root = settings["root"] or root or "/sandbox"
    settings.update(workspace=f"{root}/work", scratch=f"{root}/tmp")
    if not settings["root"]:
        for folder in (settings["workspace"], settings["scratch"]):
            os.makedirs(folder, exist_ok=True)
    os.chdir(settings["workspace"])
    sys.path.append(settings["workspace"])
    sys.argv[:] = [""]
    sys.dont_write_bytecode = True
    _set_environment(settings)
    os.dup2(nothing := os.open(os.devnull, os.O_RDONLY), 0)
    os.close(nothing)
    if _HAS_LIMITS:
        _set_limits(settings)
    if buffers:
        _restrict(bytes(buffers[0]), ruleset)
    if settings["local"]:
        _check(settings)
    return settings


def release_reserve() -> None:
    global _is_reserve_released
    _is_reserve_released = True
    _set_memory(_memory)


def withhold_reserve() -> None:
    global _is_reserve_released
    if _is_reserve_released:
        _is_reserve_released = False
        _set_memory(_memory - _RESERVE)


def _set_environment(settings: dict[str, Any]) -> None:
    scratch, threads = settings["scratch"], str(min(os.cpu_count() or 1, 4))
    os.environ.update(HOME=scratch, TMPDIR=scratch, MPLCONFIGDIR=scratch, MPLBACKEND="Agg")
    # Each thread of a numerical library takes memory, and there would be one for every core.
    os.environ.update(OMP_NUM_THREADS=threads, OPENBLAS_NUM_THREADS=threads, POLARS_MAX_THREADS=threads)
    os.environ.update(JOBLIB_MULTIPROCESSING="0")
    if settings["local"]:
        os.environ["PATH"] = f"{os.path.dirname(sys.executable)}:/usr/local/bin:/usr/bin:/bin"


def _set_limits(settings: dict[str, Any]) -> None:
    global _memory
    _lower(resource.RLIMIT_CORE, 0)
    _lower(resource.RLIMIT_NOFILE, 1024)
    _lower(resource.RLIMIT_FSIZE, settings["disk"])
    _thread.stack_size(4 << 20)
    if sys.platform == "linux":
        _memory = _lower(resource.RLIMIT_DATA, settings["memory"] + _RESERVE)
        _set_memory(_memory - _RESERVE)


def _lower(kind: int, limit: int) -> int:
    _, hard = resource.getrlimit(kind)
    limit = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
    resource.setrlimit(kind, (limit, limit))
    return limit


def _set_memory(limit: int) -> None:
    if _memory:
        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        resource.setrlimit(resource.RLIMIT_DATA, (min(limit, hard), hard))


def _restrict(program: bytes, ruleset: int | None) -> None:
    libc = load_libc()
    from ctypes import addressof, create_string_buffer

    _checked("no_new_privs", libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    _checked("capset", libc.capset(_struct.pack("=Ii", 0x2008_0522, 0), bytes(24)))
    if ruleset is not None:
        # scikit-learn and memory profilers read these. They stay open, or /proc could forget their rules.
        for name in ("maps", "stat", "statm", "status"):
            if os.path.exists(path := f"/proc/self/{name}"):
                rule = create_string_buffer(_struct.pack("=Qi", _READ_FILE, os.open(path, os.O_PATH)), 16)
                _checked("Landlock", libc.syscall(_LANDLOCK_ADD_RULE, ruleset, 1, addressof(rule), 0))
        _checked("Landlock", libc.syscall(_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0, 0))
        os.close(ruleset)
    code = create_string_buffer(program.replace(_OWN_PID, _struct.pack("=I", os.getpid())), 8192)
    header = create_string_buffer(_struct.pack("HP", len(program) // 8, addressof(code)), 32)
    _checked("seccomp", libc.prctl(_PR_SET_SECCOMP, 2, addressof(header), 0, 0))


def _checked(what: str, result: int) -> None:
    if result != 0:
        from ctypes import get_errno

        raise OSError(f"{what} failed: {os.strerror(get_errno())}")


def _check(settings: dict[str, Any]) -> None:
    """Tries what must fail, on a file that the host made for this and on addresses that nobody uses."""
    if settings["forbidden"]:
        try:
            os.close(os.open(settings["forbidden"], os.O_WRONLY if settings["may_read"] else os.O_RDONLY))
        except OSError:
            pass
        else:
            raise OSError("code could open a file outside its workspace")
    attempts: list[tuple[int, Any]] = [(_socket.AF_UNIX, ".check")]
    if not settings["network"]:
        attempts.append((_socket.AF_INET, ("127.0.0.1", 0)))
    for family, address in attempts:
        try:
            _socket.socket(family).bind(address)
        except OSError:
            continue
        raise OSError("code could open a socket")
