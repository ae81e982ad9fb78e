"""Tools and agents as files, and back."""

from __future__ import annotations

#: The version of `agent.json` and of a saved tool. What smolagents saved has none.
FORMAT_VERSION = 1


def check_version(version: object) -> None:
    if version is not None and (type(version) is not int or not 1 <= version <= FORMAT_VERSION):
        raise ValueError(
            f"This was saved in format version {version!r}, and this smolith reads up to {FORMAT_VERSION}: upgrade it."
        )
