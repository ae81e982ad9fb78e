"""Saving, loading and borrowing tools."""


class ToolSharing:
    """The methods of `Tool` that move it between programs."""
