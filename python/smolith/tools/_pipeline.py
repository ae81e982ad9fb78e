"""Tools that run a transformers model on this machine."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from .._imports import require
from ..agent_types import handle_agent_input_types, handle_agent_output_types
from ._host_files import allowed_roots, permitted_copies
from ._tool import Tool


class PipelineTool(Tool):
    """A tool in three stages, `encode`, `forward` and `decode`, around a model that is loaded on first use.

    A subclass sets `model_class` and `default_checkpoint`, and the processors' classes unless `AutoProcessor` serves.
    The model and the processors may each be given as an object or as a checkpoint's name. As an image or a
    sound, an agent's model can name only the files that the agent was given or made, and those under `allow_paths`.
    """

    pre_processor_class: Any = None
    model_class: Any = None
    post_processor_class: Any = None
    default_checkpoint: str | None = None
    skip_forward_signature_validation = True
    _allowed: Iterable[str] = ()

    def __init__(
        self,
        model: Any = None,
        pre_processor: Any = None,
        post_processor: Any = None,
        device: Any = None,
        device_map: Any = None,
        model_kwargs: dict[str, Any] | None = None,
        token: str | None = None,
        *,
        allow_paths: Iterable[str | os.PathLike[str]] = (),
        **hub_kwargs: Any,
    ) -> None:
        super().__init__()
        self._allowed = allowed_roots(allow_paths)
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
        if not any(each["type"] in ("image", "audio") for each in self.inputs.values()):
            return self.pre_processor(raw_inputs)
        # Processors of images and sounds open a text as a path.
        with permitted_copies(raw_inputs, self._allowed) as given:
            return self.pre_processor(given)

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
