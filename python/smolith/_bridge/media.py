"""Images and sounds on their way to and from Rust."""

from __future__ import annotations

import binascii
from typing import Any

from .. import agent_types
from .._types.media import encode, temporary_file


def media_from_file(mime: str, data: bytes) -> Any:
    """An `AgentImage` or an `AgentAudio`. Other media stay bytes."""
    if mime.startswith("image/"):
        try:
            return agent_types.AgentImage(bytes(data))
        except OSError as error:
            raise ValueError(
                f"An image of the run ({mime}, {len(data)} bytes) is damaged or cut short: save it again."
            ) from error
    return agent_types.AgentAudio(temporary_file(mime, data)) if mime.startswith("audio/") else bytes(data)


def media_to_wire(value: Any) -> dict[str, str]:
    """The form in which Rust's `Media` is serialized."""
    mime, data = encode(value)
    return {"mime": mime, "data": binascii.b2a_base64(data, newline=False).decode()}


def media_from_wire(media: dict[str, str]) -> Any:
    return media_from_file(media["mime"], binascii.a2b_base64(media["data"]))
