"""The built-in classes by name, as saved agents name them."""

from __future__ import annotations

from ._bedrock import AmazonBedrockModel
from ._hugging_face import InferenceClientModel
from ._litellm import LiteLLMModel, LiteLLMRouterModel
from ._mlx import MLXModel
from ._model import Model
from ._openai import AzureOpenAIModel, OpenAIModel
from ._transformers import TransformersModel
from ._vllm import VLLMModel

_REMOTE = (AmazonBedrockModel, AzureOpenAIModel, InferenceClientModel, LiteLLMModel, LiteLLMRouterModel, OpenAIModel)
_IN_PROCESS = (MLXModel, TransformersModel, VLLMModel)

MODEL_REGISTRY: dict[str, type[Model]] = {kind.__name__: kind for kind in (*_REMOTE, *_IN_PROCESS)}
