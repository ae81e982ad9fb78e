"""What our own models share."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

from .._memory.messages import ChatMessage, ChatMessageStreamDelta
from ..tools import Tool
from ._model import Model


class Question(NamedTuple):
    """The arguments of `generate`."""

    messages: list[Any]
    stops: list[str]
    response_format: dict[str, Any] | None
    tools: list[Tool]
    kwargs: dict[str, Any]

    @property
    def schema(self) -> dict[str, Any] | None:
        """The JSON Schema that the reply must fit."""
        return (self.response_format or {}).get("json_schema", {}).get("schema")


class BuiltInModel(Model):
    """The base of our own models, which each answer a `Question`, whole or in pieces."""

    def generate(
        self,
        messages: list[Any],
        stop_sequences: list[str] | None = None,
        response_format: dict[str, Any] | None = None,
        tools_to_call_from: list[Tool] | None = None,
        **kwargs: Any,
    ) -> ChatMessage:
        """The model's reply to `messages`, which may be `ChatMessage`s or dicts."""
        question = Question(messages, stop_sequences or [], response_format, tools_to_call_from or [], kwargs)
        return self._reply_to(question)

    def generate_stream(
        self,
        messages: list[Any],
        stop_sequences: list[str] | None = None,
        response_format: dict[str, Any] | None = None,
        tools_to_call_from: list[Tool] | None = None,
        **kwargs: Any,
    ) -> Generator[ChatMessageStreamDelta, None, None]:
        """The reply's text as it comes, and then its tool calls and token counts."""
        question = Question(messages, stop_sequences or [], response_format, tools_to_call_from or [], kwargs)
        yield from self._deltas_for(question)

    def _reply_to(self, question: Question) -> ChatMessage:
        raise NotImplementedError

    def _deltas_for(self, question: Question) -> Iterator[ChatMessageStreamDelta]:
        raise NotImplementedError
