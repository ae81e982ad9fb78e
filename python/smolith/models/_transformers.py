"""Models that the transformers library runs."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .._imports import require
from ._in_process import Completion, InProcessModel

_DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


class TransformersModel(InProcessModel):
    """A text or vision model from the Hub or a folder. Further keyword arguments go to its `generate`."""

    def __init__(
        self,
        model_id: str | None = None,
        device_map: str | None = None,
        torch_dtype: str | None = None,
        trust_remote_code: bool = False,
        model_kwargs: dict[str, Any] | None = None,
        max_new_tokens: int = 4096,
        max_tokens: int | None = None,
        apply_chat_template_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        torch, library = (require(name, "transformers") for name in ("torch", "transformers"))
        if not model_id:
            warnings.warn(f"No model_id was given, so {_DEFAULT_MODEL} is used.", FutureWarning, stacklevel=2)
        model_id = model_id or _DEFAULT_MODEL
        self.device_map = device_map
        self.torch_dtype = torch_dtype
        self.model_kwargs = model_kwargs or {}

        source = {"trust_remote_code": trust_remote_code}
        source |= {name: self.model_kwargs[name] for name in ("revision", "token") if name in self.model_kwargs}
        on_gpu = torch.cuda.is_available()
        # Most CPUs emulate half precision, many times slower.
        dtype = torch_dtype or ("auto" if on_gpu or device_map not in (None, "cpu") else "float32")
        loading = {"device_map": device_map or ("cuda" if on_gpu else "cpu"), "dtype": dtype, **source}
        config = library.AutoConfig.from_pretrained(model_id, **source)
        self._is_vlm = type(config) in library.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
        loader = library.AutoModelForImageTextToText if self._is_vlm else library.AutoModelForCausalLM
        self.model = loader.from_pretrained(model_id, **loading | self.model_kwargs)
        if self._is_vlm:
            self.processor = library.AutoProcessor.from_pretrained(model_id, **source)
            self.tokenizer = self.processor.tokenizer
        else:
            self.tokenizer = library.AutoTokenizer.from_pretrained(model_id, **source)
        super().__init__(model_id, apply_chat_template_kwargs, max_new_tokens=max_tokens or max_new_tokens, **kwargs)

    def _write(self, completion: Completion) -> Generator[str, None, None]:
        import transformers

        template = {"tools": completion.tools, "tokenize": True, "return_dict": True, "return_tensors": "pt"}
        inputs = (self.processor if self._is_vlm else self.tokenizer).apply_chat_template(
            completion.messages, **template | self.apply_chat_template_kwargs
        )
        completion.input_tokens = inputs["input_ids"].shape[1]
        pieces = transformers.TextIteratorStreamer(self.tokenizer, skip_prompt=True, skip_special_tokens=True)
        closed = threading.Event()

        def is_done(tokens: Any, *_: Any, **__: Any) -> bool:
            completion.output_tokens = tokens.shape[1] - completion.input_tokens
            return closed.is_set()

        settings = {"max_new_tokens": completion.max_tokens, "streamer": pieces, **completion.settings}
        settings["stopping_criteria"] = transformers.StoppingCriteriaList([is_done])
        with ThreadPoolExecutor(1) as thread:
            work = thread.submit(self.model.generate, **inputs.to(self.model.device), **settings)
            # A failure would otherwise leave the reader waiting for ever.
            work.add_done_callback(lambda _: pieces.end())
            try:
                yield from pieces
            finally:
                closed.set()
            work.result()
