"""Models that vLLM runs in this process. A vLLM server needs only `OpenAIModel`."""

from __future__ import annotations

import gc
from collections.abc import Generator
from typing import Any

from .._imports import require
from ._in_process import Completion, InProcessModel


class VLLMModel(InProcessModel):
    """A text model from the Hub or a folder.

    `model_kwargs` go to `vllm.LLM`, and further keyword arguments to `vllm.SamplingParams`.
    """

    def __init__(
        self,
        model_id: str,
        model_kwargs: dict[str, Any] | None = None,
        apply_chat_template_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        library = require("vllm", "vllm")
        super().__init__(model_id, apply_chat_template_kwargs, **kwargs)
        self.model_kwargs = model_kwargs or {}
        self.model = library.LLM(model=model_id, **self.model_kwargs)
        self.tokenizer = self.model.get_tokenizer()

    def cleanup(self) -> None:
        """Lets go of the engine and its memory."""
        self.model = None
        gc.collect()

    def _write(self, completion: Completion) -> Generator[str, None, None]:
        from vllm.sampling_params import SamplingParams, StructuredOutputsParams

        template = {"tools": completion.tools, "tokenize": False, **self.apply_chat_template_kwargs}
        prompt = self.tokenizer.apply_chat_template(completion.messages, **template)
        settings = {"temperature": 0.0, "max_tokens": completion.max_tokens, "stop": completion.stops}
        if completion.schema is not None:
            settings["structured_outputs"] = StructuredOutputsParams(json=completion.schema)
        (result,) = self.model.generate(prompt, SamplingParams(**settings | completion.settings), use_tqdm=False)
        completion.input_tokens = len(result.prompt_token_ids)
        completion.output_tokens = len(result.outputs[0].token_ids)
        yield result.outputs[0].text
