"""The `smolith` command."""

import os
import signal
import sys

from . import _native


def main() -> int:
    # Python's own handler would only set a flag, which the command never returns to look at.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Code then sees the packages that are installed beside smolith, whichever Python comes first on PATH.
    os.environ.setdefault("SMOLITH_PYTHON", sys.executable)
    arguments = ["smolith", *sys.argv[1:]]
    if sys.argv[1:2] in (["serve"], ["mcp"]) and any(each.partition("=")[0] == "--agent" for each in arguments):
        from ._serving import command

        return command.main(arguments)
    return _native.command(arguments)


if __name__ == "__main__":
    sys.exit(main())
