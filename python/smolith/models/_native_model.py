"""Rust's models as Python's."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from typing import Any

from .. import _native
from .._bridge.jobs import JobDriver
from .._memory import message_wire
from .._memory.messages import ChatMessage, ChatMessageStreamDelta
from .._types.console import warn
from .._types.errors import of_kind
from .._types.overrides import is_overridden
from ..tools._spec import spec_of
from ._built_in import BuiltInModel, Question
from ._sdk import closing_delta


class NativeModel(BuiltInModel):
    """Wraps a Rust model. Agents call that without entering Python, unless a subclass overrides `generate`."""

    def _settings(self) -> dict[str, Any]:
        """All that `_build` needs, with the model's keyword arguments under "kwargs"."""
        return {"model_id": self.model_id, "kwargs": self.kwargs}

    def _build(self, settings: dict[str, Any]) -> _native.NativeModel:
        raise NotImplementedError

    def _handle(self, overrides: dict[str, Any] | None = None) -> _native.NativeModel:
        """The Rust model, made again if an attribute changed or the process forked."""
        settings = self._settings()
        settings["kwargs"] = {**(overrides or {}), **settings.get("kwargs", {})}
        key = (os.getpid(), settings)
        slot = "_built_for_call" if overrides else "_built"
        built = vars(self).get(slot)
        if built is None or built[0] != key:
            built = vars(self)[slot] = (_snapshot(key), self._build(settings))
        return built[1]

    def _native_model(self) -> _native.NativeModel | None:
        return None if is_overridden(self, "generate", "generate_stream", "parse_tool_calls") else self._handle()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_built")}

    def _reply_to(self, question: Question) -> ChatMessage:
        driver = self._ask(question, stream=False)
        for _ in _text_of(driver):
            pass
        return _reply_of(driver)

    def _deltas_for(self, question: Question) -> Iterator[ChatMessageStreamDelta]:
        driver, shown = self._ask(question, stream=True), 0
        for text in _text_of(driver):
            shown += len(text)
            yield ChatMessageStreamDelta(text)
        reply = _reply_of(driver)
        yield closing_delta(reply, "" if shown else str(reply.content))

    def _ask(self, question: Question, stream: bool) -> JobDriver:
        kwargs = question.kwargs
        if question.response_format and question.schema is None:
            kwargs["response_format"] = question.response_format
        choice = kwargs.pop("tool_choice", "required")
        if isinstance(choice, dict):
            kwargs["tool_choice"] = choice
        request = {
            "messages": message_wire.history_to_wire(question.messages),
            "tools": [spec_of(tool) for tool in question.tools],
            "stop": question.stops,
            "stream": stream,
            "schema": question.schema,
            "calls": {"required": True, "none": False}.get(str(choice)) if question.tools else None,
        }
        return JobDriver(self._handle(kwargs).generate(request))


def _snapshot(settings: Any) -> Any:
    """Copies the containers, so that a later edit in place shows as a difference."""
    if isinstance(settings, dict):
        return {name: _snapshot(value) for name, value in settings.items()}
    return type(settings)(map(_snapshot, settings)) if type(settings) in (list, tuple) else settings


def _text_of(driver: JobDriver) -> Generator[str, None, None]:
    """The streamed text. What was handed out cannot be taken back, so a retry after that is an error."""
    streamed = False
    news: _native.ModelNews
    for news in driver.news():
        if isinstance(news, _native.TextStreamed):
            streamed = True
            yield news.text
        elif isinstance(news, _native.Warned):
            warn(news.text)
        elif streamed:
            raise of_kind("model", f"The reply broke off: {news.reason}")


def _reply_of(driver: JobDriver) -> ChatMessage:
    reply = message_wire.reply_from_wire(driver.result["message"], driver.result["usage"])
    vars(reply)["_truncated"] = driver.result["truncated"]
    return reply
