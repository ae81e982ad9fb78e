"""Models that mlx-lm runs."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

from .._imports import require
from ._in_process import Completion, InProcessModel

_SAMPLER_KEYWORD_OF = {"temperature": "temp", "top_p": "top_p", "top_k": "top_k", "min_p": "min_p"}


class MLXModel(InProcessModel):
    """A text model from the Hub or a folder. Further keyword arguments go to `mlx_lm.stream_generate`."""

    def __init__(
        self,
        model_id: str,
        trust_remote_code: bool = False,
        load_kwargs: dict[str, Any] | None = None,
        apply_chat_template_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        library = require("mlx_lm", "mlx-lm")
        super().__init__(model_id, apply_chat_template_kwargs, **kwargs)
        load_kwargs = load_kwargs or {}
        tokenizer_config = {"trust_remote_code": trust_remote_code, **load_kwargs.get("tokenizer_config", {})}
        self.load_kwargs = load_kwargs | {"tokenizer_config": tokenizer_config}
        self.model, self.tokenizer = library.load(model_id, **self.load_kwargs)
        self.stream_generate = library.stream_generate

    def _write(self, completion: Completion) -> Generator[str, None, None]:
        from mlx_lm.sample_utils import make_sampler

        template = {"tools": completion.tools, **self.apply_chat_template_kwargs}
        prompt = self.tokenizer.apply_chat_template(completion.messages, **template)
        settings = {"max_tokens": completion.max_tokens, **completion.settings}
        sampling = {theirs: settings.pop(ours) for ours, theirs in _SAMPLER_KEYWORD_OF.items() if ours in settings}
        settings.setdefault("sampler", make_sampler(**sampling))
        for step in self.stream_generate(self.model, self.tokenizer, prompt, **settings):
            completion.input_tokens, completion.output_tokens = step.prompt_tokens, step.generation_tokens
            yield step.text
