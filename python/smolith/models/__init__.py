"""Language models, and the messages that they read and write."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _imports
from .._memory.messages import (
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
from ._completions import (
    REMOVE_PARAMETER,
    get_clean_message_list,
    get_tool_json_schema,
    remove_content_after_stop_sequences,
    supports_stop_parameter,
    tool_role_conversions,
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

# Each module is imported when one of its names is first used.
_HOMES = {
    "models._bedrock": "AmazonBedrockModel AmazonBedrockServerModel",
    "models._hugging_face": "HfApiModel InferenceClientModel",
    "models._litellm": "LiteLLMModel LiteLLMRouterModel",
    "models._local": "LocalModel",
    "models._mlx": "MLXModel",
    "models._openai": "AzureOpenAIModel AzureOpenAIServerModel OpenAIModel OpenAIServerModel",
    "models._registry": "MODEL_REGISTRY",
    "models._transformers": "TransformersModel",
    "models._vllm": "VLLMModel",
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
__getattr__ = _imports.shared_names(__name__, _HOMES)
