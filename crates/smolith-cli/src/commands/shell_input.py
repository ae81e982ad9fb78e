"""Runs in the sandbox of `smolith runs shell`, since only its Python can tell where a statement ends."""

from __future__ import annotations

import ast
import codeop
import warnings


def code_to_run(typed: str, ends_block: bool, ends_input: bool) -> str | None:
    """`typed`, made to print the value of its last expression, or None while more lines must follow."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            statements = ast.parse(typed).body
        except (SyntaxError, ValueError):
            return typed if ends_input or not _can_be_completed(typed) else None
    last = statements[-1] if statements else None
    if hasattr(last, "body") or hasattr(last, "cases"):
        return typed if ends_block or ends_input else None
    if not isinstance(last, ast.Expr):
        return typed
    # Columns count bytes.
    source = typed.encode()
    start = sum(map(len, source.splitlines(keepends=True)[: last.lineno - 1])) + last.col_offset
    expression = ast.get_source_segment(typed, last)
    return f"{source[:start].decode()}_ = (\n{expression}\n)\n__import__('sys').displayhook(_)"


def _can_be_completed(typed: str) -> bool:
    try:
        return codeop.compile_command(typed, symbol="exec") is None
    except (SyntaxError, ValueError):
        return False
