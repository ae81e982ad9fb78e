"""Language models, and the messages that they read and write."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _neighbours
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

if TYPE_CHECKING:
    from ._bedrock import AmazonBedrockModel, AmazonBedrockServerModel
    from ._hugging_face import HfApiModel, InferenceClientModel
    from ._litellm import LiteLLMModel, LiteLLMRouterModel
    from ._local import LocalModel
    from ._mlx import MLXModel
    from ._openai import AzureOpenAIModel, AzureOpenAIServerModel, OpenAIModel, OpenAIServerModel
    from ._registry import MODEL_REGISTRY
    from ._transformers import TransformersModel
    from ._vllm import VLLMModel

# The module in which each lazily imported name lives.
_HOMES = {
    "AmazonBedrockModel": "._bedrock",
    "AmazonBedrockServerModel": "._bedrock",
    "AzureOpenAIModel": "._openai",
    "AzureOpenAIServerModel": "._openai",
    "HfApiModel": "._hugging_face",
    "InferenceClientModel": "._hugging_face",
    "LiteLLMModel": "._litellm",
    "LiteLLMRouterModel": "._litellm",
    "LocalModel": "._local",
    "MLXModel": "._mlx",
    "MODEL_REGISTRY": "._registry",
    "OpenAIModel": "._openai",
    "OpenAIServerModel": "._openai",
    "TransformersModel": "._transformers",
    "VLLMModel": "._vllm",
}

__all__ = [
    "MODEL_REGISTRY",
    "REMOVE_PARAMETER",
    "AmazonBedrockModel",
    "AmazonBedrockServerModel",
    "ApiModel",
    "AzureOpenAIModel",
    "AzureOpenAIServerModel",
    "ChatMessage",
    "ChatMessageStreamDelta",
    "ChatMessageToolCall",
    "ChatMessageToolCallFunction",
    "ChatMessageToolCallStreamDelta",
    "HfApiModel",
    "InferenceClientModel",
    "LiteLLMModel",
    "LiteLLMRouterModel",
    "LocalModel",
    "MLXModel",
    "MessageRole",
    "Model",
    "OpenAIModel",
    "OpenAIServerModel",
    "TransformersModel",
    "VLLMModel",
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
__getattr__ = _neighbours.exports(__name__, _HOMES)
