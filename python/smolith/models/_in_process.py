"""What the adapters of inference libraries share: a chat template in, text out."""

from __future__ import annotations

import json
import threading
import warnings
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from .._memory.messages import ChatMessage, ChatMessageStreamDelta
from ..monitoring import TokenUsage
from ._built_in import BuiltInModel, Question
from ._completions import REMOVE_PARAMETER, get_clean_message_list, get_tool_json_schema, tool_role_conversions
from ._sdk import StopWatcher, finished, last_delta


@dataclass
class Completion:
    """One question to a library, and what answering it took."""

    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]] | None
    schema: dict[str, Any] | None
    stops: list[str]
    max_tokens: int
    settings: dict[str, Any] = field(default_factory=dict)
    input_tokens: int = 0
    output_tokens: int = 0


class InProcessModel(BuiltInModel):
    """A model that a Python library runs in this process, one reply at a time."""

    tokenizer: Any
    _is_vlm = False
    _default_max_tokens = 2048

    def __init__(self, model_id: str, apply_chat_template_kwargs: dict[str, Any] | None, **kwargs: Any) -> None:
        super().__init__(model_id=model_id, **{"flatten_messages_as_text": not self._is_vlm, **kwargs})
        self.apply_chat_template_kwargs = {"add_generation_prompt": True, **(apply_chat_template_kwargs or {})}
        self._busy = threading.Lock()

    def _write(self, completion: Completion) -> Generator[str, None, None]:
        """The reply in pieces. It counts the tokens in `completion`, and stops working when it is closed."""
        raise NotImplementedError

    def _reply_to(self, question: Question) -> ChatMessage:
        deltas = list(self._deltas_for(question))
        text = "".join(delta.content or "" for delta in deltas)
        return finished(text, [], None, {"out": text}, deltas[-1].token_usage, vars(deltas[-1])["_truncated"])

    def _deltas_for(self, question: Question) -> Iterator[ChatMessageStreamDelta]:
        given = self.kwargs | question.kwargs
        settings = {name: value for name, value in given.items() if value is not REMOVE_PARAMETER}
        settings.pop("tool_choice", None)
        limits = [settings.pop(name, None) for name in ("max_tokens", "max_new_tokens")]
        tools = [get_tool_json_schema(tool) for tool in question.tools]
        prompt, offered = self._prompt(question.messages, tools, question.schema)
        limit = next(filter(None, limits), self._default_max_tokens)
        completion = Completion(prompt, offered, question.schema, question.stops, limit, settings)

        watcher = StopWatcher(completion.stops)
        with self._busy, closing(self._write(completion)) as pieces:
            for piece in pieces:
                if text := watcher.add(piece):
                    yield ChatMessageStreamDelta(text)
                if watcher.stopped:
                    break
        usage = TokenUsage(completion.input_tokens, completion.output_tokens)
        yield last_delta(watcher.rest(), usage, completion.output_tokens >= limit and not watcher.stopped)

    def _prompt(
        self, messages: list[Any], tools: list[dict[str, Any]], schema: Any
    ) -> tuple[list[dict[str, Any]], list[dict[str, Any]] | None]:
        """The messages and tools for the chat template, with whatever it has no place for said in words."""
        messages = [{"role": each["role"], "content": self._perceivable(each.get("content"))} for each in messages]
        if tools and "tools" not in str(self.tokenizer.chat_template):
            how = 'To call one of these tools, reply with {"name": ..., "arguments": {...}}.'
            listing = "\n".join([how, *(json.dumps(tool["function"], ensure_ascii=False) for tool in tools)])
            messages.insert(
                int(messages[0]["role"] == "system"), {"role": "system", "content": self._perceivable(listing)}
            )
            tools = []
        if schema is not None:
            messages.append({"role": "user", "content": f"Reply with JSON that fits this schema: {json.dumps(schema)}"})
        cleaned = get_clean_message_list(messages, tool_role_conversions, flatten_messages_as_text=not self._is_vlm)
        return [{"role": each["role"].value, "content": each["content"]} for each in cleaned], tools or None

    def _perceivable(self, content: Any) -> list[dict[str, Any]]:
        parts = []
        for part in content if isinstance(content, list) else [{"type": "text", "text": content or ""}]:
            if part["type"] != "text" and not (self._is_vlm and part["type"].startswith("image")):
                warnings.warn(f"{self.model_id} takes no {part['type']}, and gets a note in its place.", stacklevel=2)
                part = {"type": "text", "text": f"[The {part['type']} attached here cannot be shown to you.]"}
            parts.append(part)
        return parts
