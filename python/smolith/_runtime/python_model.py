"""Puts Rust's questions to a model that is written in Python."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._bridge import calling
from .._memory.message_wire import Wire, history_from_wire, reply_to_wire, usage_to_wire
from ..models import ChatMessage, Model, agglomerate_stream_deltas
from ..tools._final_answer import FinalAnswerTool
from ..tools._spec import inputs_of


class PythonModel:
    """One run's line to its model."""

    def __init__(self, model: Any, tools: Callable[[], list[Any]] | None) -> None:
        self._model = model
        self._tools = tools
        self._wires: list[Wire] = []
        self._messages: list[ChatMessage] = []
        self._copies: list[dict[str, Any]] = []
        self._first_new = 0
        #: The last reply as the model returned it, for the step's `model_output_message`.
        self.reply: ChatMessage | None = None

    @property
    def is_async(self) -> bool:
        return calling.is_async(getattr(self._model, "generate", self._model))

    async def ask(self, kept: int, question: Wire, sink: Any) -> Wire:
        messages = self._prompt(kept, question["messages"])
        options: dict[str, Any] = {"stop_sequences": question["stop"] or None}
        if question["schema"] is not None:
            schema = {"name": "answer", "schema": question["schema"]}
            options["response_format"] = {"type": "json_schema", "json_schema": schema}
        if question["calls"] and self._tools is not None:
            options["tools_to_call_from"] = [_as_offered(tool, question["tools"]) for tool in self._tools()]
        if question["stream"] and hasattr(self._model, "generate_stream"):
            reply = await _stream(self._model.generate_stream, messages, options, sink)
        else:
            reply = await calling.call(getattr(self._model, "generate", self._model), messages, **options)
        if not hasattr(reply, "content"):
            raise TypeError(f"`generate` must return a ChatMessage, not {type(reply).__name__}.")
        if question["calls"] and not getattr(reply, "tool_calls", None) and self._has_own_call_format():
            try:
                reply = await calling.call(self._model.parse_tool_calls, reply)
            except Exception:  # The loop tells the model that it found no call.
                pass
        self.reply = reply
        usage = usage_to_wire(getattr(reply, "token_usage", None))
        return {
            "message": reply_to_wire(reply),
            "usage": usage,
            "truncated": getattr(reply, "_truncated", False) is True,
        }

    def _has_own_call_format(self) -> bool:
        keys = getattr(self._model, "tool_name_key", "name"), getattr(self._model, "tool_arguments_key", "arguments")
        parser = getattr(type(self._model), "parse_tool_calls", Model.parse_tool_calls)
        return parser is not Model.parse_tool_calls or keys != ("name", "arguments")

    def _prompt(self, kept: int, new: list[Wire]) -> list[ChatMessage]:
        """Converts only the messages that are new, which keeps a step's cost flat."""
        # A model that edits its prompt in place does so at the start, or to a message when it first sees it.
        watched = [*range(min(self._first_new, 2)), *range(self._first_new, len(self._messages))]
        is_edited = any(vars(self._messages[index]) != self._copies[index] for index in watched)
        self._wires[kept:] = new
        self._first_new = kept = 0 if is_edited else kept
        self._messages[kept:] = map(history_from_wire, self._wires[kept:])
        self._copies[kept:] = map(_copy_of, self._messages[kept:])
        return self._messages.copy()


def _copy_of(message: Any) -> dict[str, Any]:
    return {**vars(message), "content": [dict(part) for part in message.content]}


def _as_offered(tool: Any, added: list[Wire]) -> Any:
    """The built-in `final_answer` takes its schema from the run's `output_type`."""
    if type(tool) is not FinalAnswerTool or not added:
        return tool
    offered = FinalAnswerTool()
    offered.inputs = inputs_of(added[0]["parameters"])
    return offered


async def _stream(generate: Any, messages: list[ChatMessage], options: dict[str, Any], sink: Any) -> ChatMessage:
    deltas = []

    def take(delta: Any) -> None:
        (calling.current_scope.get() or calling.CancelScope()).check()
        deltas.append(delta)
        if delta.content:
            sink.send(delta.content)

    async def drain_async(stream: Any) -> None:
        async for delta in stream:
            take(delta)

    def drain() -> Any:
        stream = generate(messages, **options)
        if hasattr(stream, "__aiter__"):
            return drain_async(stream)
        for delta in stream:
            take(delta)

    await calling.call(drain)
    reply = agglomerate_stream_deltas(deltas)
    vars(reply)["_truncated"] = bool(deltas) and getattr(deltas[-1], "_truncated", False)
    if not any(delta.token_usage for delta in deltas):
        reply.token_usage = None
    return reply
