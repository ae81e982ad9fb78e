"""Tools that run a transformers model on this machine."""

from __future__ import annotations

import io
import os
from typing import Any

from .._optional import require
from ..agent_types import AgentAudio, handle_agent_input_types, handle_agent_output_types
from ._tool import Tool


class PipelineTool(Tool):
    """A tool in three stages, `encode`, `forward` and `decode`, around a model that is loaded on first use.

    A subclass sets `model_class` and `default_checkpoint`, and the processors' classes unless `AutoProcessor` serves.
    The model and the processors may each be given as an object or as a checkpoint's name.
    """

    pre_processor_class: Any = None
    model_class: Any = None
    post_processor_class: Any = None
    default_checkpoint: str | None = None
    skip_forward_signature_validation = True

    def __init__(
        self,
        model: Any = None,
        pre_processor: Any = None,
        post_processor: Any = None,
        device: Any = None,
        device_map: Any = None,
        model_kwargs: dict[str, Any] | None = None,
        token: str | None = None,
        **hub_kwargs: Any,
    ) -> None:
        super().__init__()
        self.model: Any = self.default_checkpoint if model is None else model
        if self.model is None:
            raise ValueError(f"{type(self).__name__} has no `default_checkpoint`: pass `model`.")
        self.pre_processor: Any = pre_processor or getattr(self.model, "name_or_path", self.model)
        self.post_processor: Any = post_processor
        self.device = device
        self.device_map = device_map
        self.model_kwargs = dict(model_kwargs or {})
        self.hub_kwargs = {**hub_kwargs, "token": token}

    def setup(self) -> None:
        """Loads whatever was given by name."""
        torch, transformers = (require(name, "transformers") for name in ("torch", "transformers"))

        def load(part: Any, kind: Any, **options: Any) -> Any:
            is_name = isinstance(part, str | os.PathLike)
            return kind.from_pretrained(part, **options, **self.hub_kwargs) if is_name else part

        placement = {} if self.device_map is None else {"device_map": self.device_map}
        self.model = load(self.model, self.model_class or transformers.AutoModel, **self.model_kwargs, **placement)
        self.pre_processor = load(self.pre_processor, self.pre_processor_class or transformers.AutoProcessor)
        post_processor = load(self.post_processor, self.post_processor_class or transformers.AutoProcessor)
        self.post_processor = post_processor or self.pre_processor
        if not placement:
            self.model.to(self.device or ("cuda" if torch.cuda.is_available() else "cpu"))
        self.device = self.model.device
        super().setup()

    def encode(self, raw_inputs: Any) -> Any:
        """The model's inputs for the tool's arguments."""
        return self.pre_processor(raw_inputs)

    def forward(self, inputs: Any) -> Any:
        """The model's outputs."""
        return self.model(**inputs)

    def decode(self, outputs: Any) -> Any:
        """The tool's result for the model's outputs."""
        return self.post_processor(outputs)

    def __call__(self, *args: Any, sanitize_inputs_outputs: bool = False, **kwargs: Any) -> Any:
        if not self.is_initialized:
            self.setup()
        torch = require("torch", "transformers")
        given, named = self._unwrap(*args, **kwargs) if sanitize_inputs_outputs else (args, kwargs)
        inputs = dict(self.encode(*given, **named))
        inputs |= {name: value.to(self.device) for name, value in inputs.items() if torch.is_tensor(value)}
        with torch.no_grad():
            outputs = self.forward(inputs)
        result = self.decode(outputs.cpu() if torch.is_tensor(outputs) else outputs)
        return handle_agent_output_types(result, self.output_type) if sanitize_inputs_outputs else result

    def _unwrap(self, *args: Any, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        return handle_agent_input_types(*args, **kwargs)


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
        samples = _samples_of(audio, extractor.sampling_rate)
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


def _samples_of(audio: Any, wanted_rate: int) -> Any:
    """One channel at the wanted rate."""
    numpy, soundfile = require("numpy", "audio"), require("soundfile", "audio")
    if isinstance(audio, str) and audio.startswith(("http://", "https://")):
        raise ValueError("A sound cannot be given by its address: download it, and pass the file.")
    with io.BytesIO(audio) if isinstance(audio, bytes) else open(str(AgentAudio(audio)), "rb") as file:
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
