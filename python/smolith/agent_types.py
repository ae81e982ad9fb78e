"""Text, images and sounds that behave as their plain types and show themselves in notebooks."""

from __future__ import annotations

import io
import os
import sys
from typing import TYPE_CHECKING, Any

from . import _imports
from ._types import media
from ._types.media import AgentType

if TYPE_CHECKING:
    from ._types.image import AgentImage

__all__ = [
    "AgentAudio",
    "AgentImage",
    "AgentText",
    "AgentType",
    "handle_agent_input_types",
    "handle_agent_output_types",
]
__getattr__ = _imports.lazy_names(__name__, {"_types.image": "AgentImage"})


class AgentText(AgentType, str):
    """A string."""


class AgentAudio(AgentType, str):
    """A sound, from a path, a file's bytes, an array of samples or `(samplerate, samples)`. As text, a path."""

    def __new__(cls, value: Any, samplerate: int = 16000) -> AgentAudio:
        return super().__new__(cls, _audio_path(value, samplerate))

    def __init__(self, value: Any, samplerate: int = 16000) -> None:
        super().__init__(str.__str__(self))
        self.samplerate, samples = value if isinstance(value, tuple) else (samplerate, value)
        self._samples = None if isinstance(samples, str | bytes | os.PathLike) else samples

    def _encoded(self) -> tuple[str, bytes]:
        return media.encode(self._value)

    def __smolith_value__(self) -> Any:
        return media.as_value(self)

    def _ipython_display_(self, include: Any = None, exclude: Any = None) -> None:
        from IPython.display import Audio, display

        display(Audio(self._value))

    def to_raw(self) -> Any:
        """The samples. Reading them from a file needs `soundfile`, and gives a tensor if torch is loaded."""
        if self._samples is None:
            import soundfile

            samples, self.samplerate = soundfile.read(self._value)
            self._samples = sys.modules["torch"].tensor(samples) if "torch" in sys.modules else samples
        return self._samples


def _audio_path(value: Any, samplerate: int) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if isinstance(value, bytes):
        return media.temporary_file("audio/x-wav", value)
    if isinstance(value, tuple):
        samplerate, value = value
    elif not hasattr(value, "shape"):
        raise ValueError(f"A sound is a path, bytes or an array of samples, not {type(value).__name__}.")
    import wave

    import numpy

    samples = numpy.asarray(value.detach().cpu() if hasattr(value, "detach") else value).squeeze()
    if samples.dtype.kind == "f":
        samples = samples.clip(-1, 1) * 32767
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((samples.shape[1] if samples.ndim > 1 else 1, 2, samplerate, 0, "NONE", ""))
        sound.writeframes(samples.astype("<i2").tobytes())
    return media.temporary_file("audio/x-wav", file.getvalue())


def handle_agent_input_types(*args: Any, **kwargs: Any) -> tuple[list[Any], dict[str, Any]]:
    """The arguments, with each `AgentType` in its raw form."""

    def raw(value: Any) -> Any:
        return value.to_raw() if isinstance(value, AgentType) else value

    return [raw(value) for value in args], {name: raw(value) for name, value in kwargs.items()}


def handle_agent_output_types(output: Any, output_type: str | None = None) -> Any:
    """The output as the `AgentType` that `output_type` names, or else that its own type suggests."""
    if isinstance(output, AgentType):
        return output
    if output_type == "image" or media.is_image(output):
        from ._types.image import AgentImage

        return AgentImage(output)
    if output_type == "audio":
        return AgentAudio(output)
    return AgentText(output) if output_type == "string" or type(output) is str else output
