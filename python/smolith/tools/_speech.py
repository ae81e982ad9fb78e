"""Speech as text."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable
from typing import Any, BinaryIO

from .._imports import require
from ..agent_types import AgentAudio
from ._host_files import open_permitted
from ._pipeline import PipelineTool


class SpeechToTextTool(PipelineTool):
    """Transcribes a recording of any length and sample rate with Whisper. `model` names another checkpoint."""

    name = "transcriber"
    description = "Turns recorded speech into text. Returns the words that were spoken."
    inputs = {"audio": {"type": "audio", "description": "A sound, or the path of a sound file."}}
    output_type = "string"
    default_checkpoint = "openai/whisper-large-v3-turbo"
    safe_to_repeat = True

    def setup(self) -> None:
        self.model_class = self.model_class or require("transformers", "transformers").WhisperForConditionalGeneration
        super().setup()

    def encode(self, audio: Any) -> Any:
        extractor = self.pre_processor.feature_extractor
        samples = _samples_of(audio, extractor.sampling_rate, self._allowed)
        # Whisper hears 30 seconds at a time: a shorter sound is padded to that, and a longer one kept whole.
        whole = {"truncation": False, "padding": "longest"} if len(samples) > extractor.n_samples else {}
        return extractor(
            samples, sampling_rate=extractor.sampling_rate, return_tensors="pt", return_attention_mask=True, **whole
        )

    def forward(self, inputs: Any) -> Any:
        features = inputs["input_features"].to(self.model.dtype)
        is_long = features.shape[-1] > self.pre_processor.feature_extractor.nb_max_frames
        return self.model.generate(features, attention_mask=inputs.get("attention_mask"), return_timestamps=is_long)

    def decode(self, outputs: Any) -> str:
        return str(self.post_processor.batch_decode(outputs, skip_special_tokens=True)[0]).strip()

    def _unwrap(self, *args: Any, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        # Bare samples would have lost their rate.
        return args, kwargs


def _open(audio: Any, allowed: Iterable[str]) -> BinaryIO:
    if isinstance(audio, bytes):
        return io.BytesIO(audio)
    if isinstance(audio, str | os.PathLike) and not isinstance(audio, AgentAudio):
        return open_permitted(os.fspath(audio), allowed)
    return open(AgentAudio(audio), "rb")


def _samples_of(audio: Any, wanted_rate: int, allowed: Iterable[str]) -> Any:
    """One channel at the wanted rate."""
    numpy, soundfile = require("numpy", "audio"), require("soundfile", "audio")
    if isinstance(audio, str) and audio.startswith(("http://", "https://")):
        raise ValueError("A sound cannot be given by its address: download it, and pass the file.")
    with _open(audio, allowed) as file:
        try:
            channels, rate = soundfile.read(file, always_2d=True)
        except soundfile.LibsndfileError:
            raise ValueError("The file is not a sound that can be read: use WAV, FLAC, Ogg or MP3.") from None
    samples = channels.mean(axis=1)
    count = round(len(samples) * wanted_rate / rate)
    if count == 0:
        raise ValueError("The sound is empty.")
    if rate == wanted_rate:
        return samples
    return numpy.fft.irfft(numpy.fft.rfft(samples), count) * (count / len(samples))
