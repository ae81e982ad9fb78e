"""Language models, and the messages that they read and write."""

from __future__ import annotations

from .. import _lazy
from ._completions import (
    REMOVE_PARAMETER,
    get_clean_message_list,
    get_tool_json_schema,
    remove_content_after_stop_sequences,
    supports_stop_parameter,
    tool_role_conversions,
)
from ._messages import (
    ChatMessage,
    ChatMessageStreamDelta,
    ChatMessageToolCall,
    ChatMessageToolCallFunction,
    ChatMessageToolCallStreamDelta,
    MessageRole,
    agglomerate_stream_deltas,
    get_dict_from_nested_dataclasses,
    parse_json_if_needed,
)
from ._model import ApiModel, Model, get_tool_call_from_text, is_rate_limit_error

# The module in which each lazily imported name lives.
_HOMES: dict[str, str] = {}

__all__ = [
    "REMOVE_PARAMETER",
    "ApiModel",
    "ChatMessage",
    "ChatMessageStreamDelta",
    "ChatMessageToolCall",
    "ChatMessageToolCallFunction",
    "ChatMessageToolCallStreamDelta",
    "MessageRole",
    "Model",
    "agglomerate_stream_deltas",
    "get_clean_message_list",
    "get_dict_from_nested_dataclasses",
    "get_tool_call_from_text",
    "get_tool_json_schema",
    "is_rate_limit_error",
    "parse_json_if_needed",
    "remove_content_after_stop_sequences",
    "supports_stop_parameter",
    "tool_role_conversions",
]
__getattr__ = _lazy.exports(__name__, _HOMES)
