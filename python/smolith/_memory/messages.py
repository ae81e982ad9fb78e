"""What is said to a model and by it."""

from __future__ import annotations

import builtins
from dataclasses import dataclass, fields, is_dataclass
from enum import Enum
from typing import Any

from ..monitoring import TokenUsage


class MessageRole(str, Enum):
    """Who a message is from."""

    USER = "user"
    ASSISTANT = "assistant"
    SYSTEM = "system"
    TOOL_CALL = "tool-call"
    TOOL_RESPONSE = "tool-response"

    @classmethod
    def roles(cls) -> list[str]:
        """Each role's value."""
        return [role.value for role in cls]


@dataclass
class ChatMessageToolCallFunction:
    """The tool that a call names, and its arguments as a dict or as JSON text."""

    arguments: Any
    name: str
    description: str | None = None


@dataclass
class ChatMessageToolCall:
    """A tool call in a model's reply."""

    function: ChatMessageToolCallFunction
    id: str
    type: str

    def __str__(self) -> str:
        return f"{self.function.name}({self.function.arguments}) [{self.id}]"


@dataclass
class ChatMessage:
    """One message. Its fields can also be read by key, as in `message["role"]`."""

    role: MessageRole
    content: str | list[builtins.dict[str, Any]] | None = None
    tool_calls: list[ChatMessageToolCall] | None = None
    raw: Any | None = None
    token_usage: TokenUsage | None = None

    def __post_init__(self) -> None:
        if self.tool_calls is not None:
            self.tool_calls = [_as_tool_call(call) for call in self.tool_calls]

    def __getitem__(self, key: str) -> Any:
        if key not in self.__dataclass_fields__:
            raise KeyError(key)
        return getattr(self, key)

    def get(self, key: str, default: Any = None) -> Any:
        """The field, or `default` if it is None or unknown."""
        value = getattr(self, key) if key in self.__dataclass_fields__ else None
        return default if value is None else value

    @classmethod
    def from_dict(
        cls, data: builtins.dict[str, Any], raw: Any | None = None, token_usage: TokenUsage | None = None
    ) -> ChatMessage:
        """The message for a dict with a `role`, and optionally `content` and `tool_calls`."""
        return cls(MessageRole(data["role"]), data.get("content"), data.get("tool_calls"), raw, token_usage)

    def dict(self) -> builtins.dict[str, Any]:
        """The fields as nested dicts."""
        return get_dict_from_nested_dataclasses(self)

    def model_dump_json(self) -> str:
        """The fields as JSON, without `raw`."""
        import json

        return json.dumps(get_dict_from_nested_dataclasses(self, ignore_key="raw"))

    def render_as_markdown(self) -> str:
        """The text, and a line for each tool call."""
        return "\n".join(filter(None, [text_of(self.content), *map(str, self.tool_calls or [])]))


@dataclass
class ChatMessageToolCallStreamDelta:
    """A piece of a streamed tool call. The pieces of one call share an `index`."""

    index: int | None = None
    id: str | None = None
    type: str | None = None
    function: ChatMessageToolCallFunction | None = None


@dataclass
class ChatMessageStreamDelta:
    """A piece of a streamed reply."""

    content: str | None = None
    tool_calls: list[ChatMessageToolCallStreamDelta] | None = None
    token_usage: TokenUsage | None = None


def _as_tool_call(call: Any) -> ChatMessageToolCall:
    """Accepts a dict, or the object of any provider's SDK."""
    if isinstance(call, ChatMessageToolCall):
        return call

    def read(holder: Any, name: str) -> Any:
        return holder.get(name) if isinstance(holder, dict) else getattr(holder, name, None)

    function = read(call, "function")
    described = ChatMessageToolCallFunction(read(function, "arguments"), read(function, "name"))
    return ChatMessageToolCall(described, read(call, "id"), read(call, "type") or "function")


def text_of(content: Any) -> str:
    """The text in a message's content."""
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if part.get("type") == "text")
    return "" if content is None else str(content)


def get_dict_from_nested_dataclasses(obj: Any, ignore_key: str | None = None) -> Any:
    """`dataclasses.asdict` without its deep copies."""
    if isinstance(obj, list):
        return [get_dict_from_nested_dataclasses(each, ignore_key) for each in obj]
    if not is_dataclass(obj):
        return obj
    names = [field.name for field in fields(obj) if field.name != ignore_key]
    return {name: get_dict_from_nested_dataclasses(getattr(obj, name), ignore_key) for name in names}


def parse_json_if_needed(arguments: Any) -> Any:
    """The parsed form of JSON text. Anything else is returned as it is."""
    import json

    try:
        return json.loads(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return arguments


def agglomerate_stream_deltas(
    stream_deltas: list[ChatMessageStreamDelta], role: MessageRole = MessageRole.ASSISTANT
) -> ChatMessage:
    """The whole message that these pieces make."""
    calls: dict[int, ChatMessageToolCall] = {}
    for piece in (piece for delta in stream_deltas for piece in delta.tool_calls or []):
        if piece.index is None:
            raise ValueError(f"A piece of a tool call has no index: {piece}")
        call = calls.setdefault(piece.index, ChatMessageToolCall(ChatMessageToolCallFunction("", ""), "", "function"))
        call.id = piece.id or call.id
        if piece.function:
            call.function.name = piece.function.name or call.function.name
            more = piece.function.arguments or ""
            call.function.arguments = call.function.arguments + more if isinstance(more, str) else more
    counts = [delta.token_usage for delta in stream_deltas if delta.token_usage]
    usage = TokenUsage(sum(each.input_tokens for each in counts), sum(each.output_tokens for each in counts))
    content = "".join(delta.content or "" for delta in stream_deltas)
    return ChatMessage(role, content, list(calls.values()), token_usage=usage)
