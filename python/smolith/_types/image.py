"""`AgentImage`, apart from its kin because its base class costs an import of PIL."""

from __future__ import annotations

import io
import os
from typing import TYPE_CHECKING, Any

from . import media
from .media import AgentType

if TYPE_CHECKING:
    from PIL.Image import Image as _Base
else:
    try:
        from PIL.Image import Image as _Base
    except ImportError:
        _Base = object

_HAS_PILLOW = hasattr(_Base, "load")
# Bytes may come from the sandbox, and PIL hands some other formats to outside programs.
_SAFE_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP")


class AgentImage(AgentType, _Base):
    """An image, from a PIL image, a path, a file's bytes or an array. As text, a path.

    It is a working PIL image if Pillow is installed. Without Pillow it can still be saved, shown and sent.
    """

    def __init__(self, value: Any) -> None:
        self._path = os.fspath(value) if isinstance(value, str | os.PathLike) else None
        self._file = value if isinstance(value, bytes) else None
        if _HAS_PILLOW:
            image = _open(value)
            image.load()
            vars(self).update(vars(image._new(image.im)), readonly=1)
            self._value = image
        elif isinstance(value, AgentImage):
            vars(self).update(vars(value))
        elif self._path is None and self._file is None:
            raise TypeError(f"An image is a PIL image, a path, bytes or an array, not {type(value).__name__}.")

    def __reduce__(self) -> tuple[Any, ...]:
        return AgentImage, (self._encoded()[1],)

    def __eq__(self, other: object) -> bool:
        if not _HAS_PILLOW:
            return isinstance(other, AgentImage) and self._encoded() == other._encoded()
        return isinstance(other, _Base) and self.copy() == other.copy()

    def _is_as_given(self) -> bool:
        # PIL copies a read-only image before it draws on it, and clears the flag.
        return not _HAS_PILLOW or (bool(self.readonly) and self.size == self._value.size)

    def _encoded(self) -> tuple[str, bytes]:
        if self._is_as_given() and (source := self._file or self._path):
            try:
                return media.encode(source)
            except ValueError:
                if not _HAS_PILLOW:
                    raise
        return "image/png", media.png_of(self)

    def __smolith_value__(self) -> Any:
        return self.to_raw() if _HAS_PILLOW else media.as_value(self)

    def _ipython_display_(self, include: Any = None, exclude: Any = None) -> None:
        from IPython.display import Image, display

        display(Image(self._encoded()[1]))

    def to_raw(self) -> Any:
        """The plain PIL image."""
        if not _HAS_PILLOW:
            raise ModuleNotFoundError("Reading an image's pixels needs Pillow: pip install pillow")
        return self._value if self._is_as_given() else self.copy()

    def to_string(self) -> str:
        """The path of a file that holds the image."""
        if self._path is None:
            self._path = media.temporary_file(*self._encoded())
        return self._path

    def save(self, output_bytes: Any, format: str | None = None, **params: Any) -> None:  # type: ignore[override]
        """Writes the image to a path or a binary file. Without Pillow it keeps the format that it came in."""
        if _HAS_PILLOW:
            self.to_raw().save(output_bytes, format=format, **params)
        elif hasattr(output_bytes, "write"):
            output_bytes.write(self._encoded()[1])
        else:
            with open(output_bytes, "wb") as file:
                file.write(self._encoded()[1])


def _open(value: Any) -> Any:
    from PIL import Image

    if isinstance(value, AgentImage):
        return value.to_raw()
    if isinstance(value, Image.Image):
        return value
    if isinstance(value, bytes):
        return Image.open(io.BytesIO(value), formats=_SAFE_FORMATS)
    if isinstance(value, str | os.PathLike):
        return Image.open(value)
    if not hasattr(value, "shape"):
        raise TypeError(f"An image is a PIL image, a path, bytes or an array, not {type(value).__name__}.")
    pixels = value.detach().cpu().numpy() if hasattr(value, "detach") else value
    return Image.fromarray((pixels.clip(0, 1) * 255).astype("uint8") if pixels.dtype.kind == "f" else pixels)
