"""smolagents' modules import names from each other, and programs import them from wherever they first saw them."""

from __future__ import annotations

import importlib
from collections.abc import Callable

from . import _lazy

_HOMES = {
    "agent_types": "AgentAudio AgentImage AgentText handle_agent_input_types handle_agent_output_types",
    "agents": "MultiStepAgent",
    "default_tools": "FinalAnswerTool",
    "local_python_executor": "CodeOutput LocalPythonExecutor PythonExecutor evaluate_python_code",
    "memory": "CallbackRegistry",
    "models": "ChatMessage ChatMessageToolCall MessageRole Model agglomerate_stream_deltas "
    "get_dict_from_nested_dataclasses parse_json_if_needed",
    "monitoring": "LogLevel Monitor Timing TokenUsage",
    "remote_executors": "DockerExecutor E2BExecutor",
    "tools": "BaseTool PipelineTool Tool validate_tool_arguments",
    "tool_validation": "validate_tool_attributes",
    "utils": "AgentError AgentExecutionError AgentParsingError AgentToolCallError AgentToolExecutionError RateLimiter "
    "Retrying encode_image_base64 extract_code_from_text is_valid_name make_image_url make_json_serializable "
    "parse_code_blobs parse_json_blob truncate_content",
    "_function_type_hints_utils": "TypeHintParsingException get_json_schema",
}


def exports(module: str, own: dict[str, str] | None = None) -> Callable[[str], object]:
    """A module's `__getattr__`: its `own` lazy names, as for `_lazy.exports`, and then its neighbours'."""
    find_own = _lazy.exports(module, own or {})

    def find(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names.split() and name not in (own or ()):
                return getattr(importlib.import_module(f"smolith.{home}"), name)
        return find_own(name)

    return find
