"""Tools and agents as files, and back."""

from __future__ import annotations

#: The version of `agent.json` and of a saved tool. What smolagents saved has none.
FORMAT_VERSION = 1


def check_version(version: object) -> None:
    if version is None:
        return
    if type(version) is not int or version < 1:
        raise ValueError(f"'format_version' must be a whole number from 1 up, not {version!r}.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This was saved in format version {version!r}, and this smolith reads up to {FORMAT_VERSION}: upgrade it."
        )
