"""Images, sounds and videos as the bytes of a file and its type."""

from __future__ import annotations

import io
import os
import sys
from typing import Any

from .._imports import guest


class AgentType:
    """A value with a raw form for programs and a text form for prompts."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __str__(self) -> str:
        return self.to_string()

    def to_raw(self) -> Any:
        """The plain value."""
        return self._value

    def to_string(self) -> str:
        """The value as a prompt shows it."""
        return str(self._value)


def is_image(value: object) -> bool:
    """Whether this is a PIL image, found out without importing PIL."""
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(value, module.Image)


def png_of(image: Any) -> bytes:
    file = io.BytesIO()
    fits_png = image.mode in ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")
    (image if fits_png else image.convert("RGB")).save(file, format="PNG")
    return file.getvalue()


def image_type(data: bytes) -> str:
    for start, kind in ((b"\x89PNG", "png"), (b"\xff\xd8", "jpeg"), (b"GIF8", "gif"), (b"RIFF", "webp")):
        if data.startswith(start):
            return f"image/{kind}"
    raise ValueError("The bytes are not a PNG, JPEG, GIF or WebP image.")


def encode(value: Any) -> tuple[str, bytes]:
    """The type and bytes of a PIL image, an `AgentImage` or `AgentAudio`, a path, a data URL or an image's bytes."""
    if hasattr(value, "_encoded"):
        return value._encoded()
    if is_image(value):
        return "image/png", png_of(value)
    if isinstance(value, bytes | bytearray):
        return image_type(bytes(value[:8])), bytes(value)
    if isinstance(value, str) and value.startswith("data:"):
        import base64

        header, _, data = value.partition(",")
        return header.removeprefix("data:").removesuffix(";base64"), base64.b64decode(data)
    if isinstance(value, str) and value.startswith(("http://", "https://")):
        raise ValueError("An image cannot be given by its address: download it, and pass the image or its path.")
    if isinstance(value, str | os.PathLike):
        import mimetypes

        with open(value, "rb") as file:
            content = file.read()
        return mimetypes.guess_type(value)[0] or image_type(content), content
    raise TypeError(f"Expected a PIL image, a path or the bytes of an image, not {type(value).__name__}.")


def as_value(value: Any) -> Any:
    """The form in which the sandbox's codec carries a file."""
    mime, data = encode(value)
    return guest("values").Media(data, mime)


def temporary_file(mime: str, data: bytes) -> str:
    import mimetypes
    import tempfile

    with tempfile.NamedTemporaryFile(suffix=mimetypes.guess_extension(mime), delete=False) as file:
        file.write(data)
    return file.name
