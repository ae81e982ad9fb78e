"""numpy arrays and images. Their contents travel as raw buffers."""

from __future__ import annotations

import io
import sys

from .values import Media, is_instance, shorten

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .values import Decoder, Encoder

# An array up to this size also has a JSON stand-in, so that a tool that expects a list accepts it.
_LISTED = 10_000
# Without a list, Pillow would offer hostile bytes to all its decoders, one of which runs Ghostscript.
_IMAGE_FORMATS = {"image/png": "PNG", "image/jpeg": "JPEG", "image/gif": "GIF", "image/webp": "WEBP"}
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


def encode(encoder: Encoder, value: Any) -> Any:
    if is_instance(value, "numpy", "ndarray"):
        return _encode_described(encoder, value)
    if is_instance(value, "numpy", "generic"):
        return _encode_scalar(encoder, value)
    if is_instance(value, "numpy", "dtype"):
        return str(value)
    if is_instance(value, "PIL.Image", "Image"):
        return _encode_image(encoder, value)
    if is_instance(value, "matplotlib.axes", "Axes"):
        value = value.figure
    if is_instance(value, "matplotlib.figure", "Figure"):
        return encoder.encode(Media(render(value), "image/png"))
    if "pandas" in sys.modules and "pandas" in {kind.__module__.split(".")[0] for kind in type(value).__mro__}:
        from . import frames

        return frames.encode(encoder, value)
    return NotImplemented


def decode(decoder: Decoder, form: dict[str, Any]) -> Any:
    try:
        if form["$"] == "media":
            return _read_media(decoder, form)
        if form["$"] == "ndarray":
            return _read_array(decoder, form)
        if form["$"] == "numpy":
            return _read_scalar(decoder, form)
        if form["$"] == "pandas":
            from . import frames

            return frames.decode(decoder, form)
    except ImportError:
        # This side lacks the package.
        return decoder.decode(form["v"]) if "v" in form else str(form.get("text"))
    raise ValueError(f"unknown type {form['$']!r}")


def render(figure: Any) -> bytes:
    """A matplotlib figure as PNG."""
    png = io.BytesIO()
    figure.savefig(png, format="png", bbox_inches="tight")
    return png.getvalue()


def encode_array(encoder: Encoder, array: Any) -> dict[str, Any]:
    import numpy as np

    form: dict[str, Any] = {"$": "ndarray", "shape": list(array.shape)}
    if array.dtype.hasobject:
        return {**form, **_encode_objects(encoder, array.ravel().tolist())}
    order: Any = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
    raw = memoryview(np.asarray(array).ravel(order).view(np.uint8))
    dtype = encoder.encode(np.lib.format.dtype_to_descr(array.dtype))
    return {**form, **encoder.buffer("ndarray", raw, dtype=dtype, order=order)}


def _encode_objects(encoder: Encoder, items: list[Any]) -> dict[str, Any]:
    """Text, which most object arrays hold, goes as one buffer with the exceptions beside it."""
    others: dict[int, Any] = {}
    try:
        joined = "\0".join(items)
    except TypeError:
        others = {at: item for at, item in enumerate(items) if type(item) is not str}
        joined = "\0".join([item if type(item) is str else "" for item in items])
    if len(others) == len(items) or joined.count("\0") != len(items) - 1:
        return {"items": encoder.each(items, 6)}
    text = joined.encode("utf-8", "surrogatepass")
    return encoder.buffer("ndarray", text, at=list(others), others=encoder.each(others.values(), 6))


def _encode_described(encoder: Encoder, array: Any) -> dict[str, Any]:
    import numpy as np

    form = encode_array(encoder, array)
    if isinstance(array, np.ma.MaskedArray):
        form["mask"] = encode_array(encoder, np.ma.getmaskarray(array))
    if array.size <= _LISTED and array.dtype.kind in "biufU" and array.dtype.char != "g":
        form["v"] = encoder.each([array.tolist()], 1)[0]
    shown = np.array2string(np.asarray(array), threshold=100, separator=", ")
    heading = f"array of shape {array.shape}, {array.dtype}:\n" if array.size > 100 else ""
    return {**form, "text": heading + shorten(shown)}


def _read_array(decoder: Decoder, form: dict[str, Any]) -> Any:
    import numpy as np

    if "dtype" in form:
        dtype = np.lib.format.descr_to_dtype(decoder.decode(form["dtype"]))
        if dtype.hasobject:
            raise ValueError("raw bytes cannot hold Python objects")
        raw = decoder.buffer(form)
        flat = np.frombuffer(bytearray(raw) if memoryview(raw).readonly else raw, dtype)
    else:
        items = decoder.decode(form["items"]) if "items" in form else _read_texts(decoder, form)
        flat = np.fromiter(items, object, len(items))
    array = flat.reshape(form["shape"], order=form.get("order", "C"))
    return np.ma.array(array, mask=_read_array(decoder, form["mask"])) if "mask" in form else array


def _read_texts(decoder: Decoder, form: dict[str, Any]) -> list[Any]:
    items: list[Any] = str(decoder.buffer(form), "utf-8", "surrogatepass").split("\0")
    for at, other in zip(form["at"], decoder.decode(form["others"]), strict=True):
        items[at] = other
    return items


def _encode_scalar(encoder: Encoder, value: Any) -> Any:
    import numpy as np

    if value.dtype.kind in "US":
        return encoder.encode(value.item())
    if value.dtype.kind in "biuf" and value.dtype.char != "g":
        return {"$": "numpy", "dtype": value.dtype.str, "v": encoder.encode(value.item())}
    return {"$": "numpy", "array": encode_array(encoder, np.asarray(value)), "text": str(value)}


def _read_scalar(decoder: Decoder, form: dict[str, Any]) -> Any:
    import numpy as np

    if "array" in form:
        return _read_array(decoder, form["array"])[()]
    dtype, number = np.dtype(str(form["dtype"])), decoder.decode(form["v"])
    if dtype.kind not in "biuf" or not isinstance(number, (int, float)):
        raise ValueError("a numpy scalar is a number")
    return dtype.type(number)


def _encode_image(encoder: Encoder, image: Any) -> dict[str, Any]:
    png = io.BytesIO()
    (image if image.mode in _PNG_MODES else image.convert("RGB")).save(png, "PNG", compress_level=1)
    text = f"<image, {image.width}x{image.height}, {image.mode}>"
    form = encoder.buffer("media", png.getvalue(), mime="image/png", text=text)
    if image.mode not in _PNG_MODES:
        form["exact"] = [image.mode, list(image.size), encoder.encode(image.tobytes())]
    return form


def _read_media(decoder: Decoder, form: dict[str, Any]) -> Any:
    media = Media(decoder.buffer(form), str(form["mime"]))
    if media.mime not in _IMAGE_FORMATS:
        return media
    try:
        from PIL import Image
    except ImportError:
        return media
    if "exact" in form:
        mode, (width, height), pixels = decoder.decode(form["exact"])
        if width * height > len(pixels):
            raise ValueError("the image has too few pixels")
        return Image.frombytes(mode, (width, height), pixels)
    try:
        return Image.open(io.BytesIO(media), formats=[_IMAGE_FORMATS[media.mime]])
    except OSError:
        return media
