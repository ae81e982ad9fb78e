"""Printing without rich, in a form that rich's console also accepts."""

from __future__ import annotations

import os
import sys
import warnings
from typing import Any

_ANSI = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
# Models and web pages must not be able to send commands to the terminal.
_VISIBLE = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if chr(code) not in "\n\t"}


class Styled:
    """Text that is shown as it is, never read as markup or escape codes. A tuple is joined, if ever shown."""

    def __init__(self, text: object, style: str = "") -> None:
        self._text = text
        self.style = style

    def __str__(self) -> str:
        pieces = self._text if isinstance(self._text, tuple) else (self._text,)
        return "".join(map(str, pieces)).replace("\r\n", "\n").translate(_VISIBLE)

    def __rich__(self) -> Any:
        from rich.text import Text

        return Text(str(self), style=self.style)


class Console:
    """Writes to whatever `sys.stdout` is at the moment, in colour if that is a terminal."""

    def print(self, *objects: Any, sep: str = " ", end: str = "\n", **options: Any) -> None:
        if any(hasattr(each, "__rich_console__") for each in objects):
            import rich

            return rich.get_console().print(*objects, sep=sep, end=end, **options)
        if sys.stdout is None:
            return
        colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        text = sep.join(_paint(each) if colour else str(each) for each in objects) + end
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        sys.stdout.write(text.encode(encoding, "replace").decode(encoding))
        sys.stdout.flush()

    log = print


def _paint(item: object) -> str:
    code = _ANSI.get(item.style) if isinstance(item, Styled) else None
    return f"\x1b[{code}m{item}\x1b[0m" if code else str(item)


def warn(text: str) -> None:
    """Warns the user, pointing at their own line that called this package."""
    frame: Any = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("smolith."):
        frame, level = frame.f_back, level + 1
    warnings.warn(str(Styled(text)), stacklevel=level)
