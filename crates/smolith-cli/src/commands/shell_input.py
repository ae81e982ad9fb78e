"""Runs in the sandbox of `smolith runs shell`, since only its Python can tell where a statement ends."""

from __future__ import annotations

import ast
import codeop
import warnings


def expect_complete(typed: str, ends_block: bool) -> None:
    """Raises while more lines must follow. A returned value would replace the user's `_`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if _needs_more(typed, ends_block):
            raise EOFError("more lines must follow")


def _needs_more(typed: str, ends_block: bool) -> bool:
    try:
        last = ast.parse(typed).body[-1:]
        return not ends_block and any(hasattr(each, "body") or hasattr(each, "cases") for each in last)
    except (SyntaxError, ValueError):
        pass
    try:
        return codeop.compile_command(typed, symbol="exec") is None
    except (SyntaxError, ValueError):
        return False
