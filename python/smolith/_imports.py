"""Imports that wait for their first use, which keeps start-up short."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any

from . import _native

# smolagents' modules import these from each other, and programs import them from wherever they first saw them.
_SHARED = {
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


def lazy_names(module: str, homes: dict[str, str]) -> Callable[[str], object]:
    """A module's `__getattr__`. `homes` lists, by their module within smolith, the names that it imports on demand."""

    def find(name: str) -> object:
        for home, names in homes.items():
            if name in names.split():
                return vars(sys.modules[module]).setdefault(name, getattr(load(home), name))
        if module == "smolith" and name in homes:
            return load(name)
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return find


def shared_names(module: str, homes: dict[str, str] | None = None) -> Callable[[str], object]:
    """As `lazy_names`, with the names that every module of smolagents has too."""
    return lazy_names(module, {**(homes or {}), **_SHARED})


def all_names(homes: dict[str, str]) -> list[str]:
    return sorted(name for names in homes.values() for name in names.split())


def load(module: str) -> Any:
    """A module of smolith, by name. It is how `Tool.save` and its like reach code that is built on `Tool`."""
    return importlib.import_module(f"smolith.{module}")


def require(module: str, extra: str) -> Any:
    """Imports a module, or says which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        raise ModuleNotFoundError(f"This needs {module}: pip install 'smolith[{extra}]'", name=module) from None


def guest(name: str) -> Any:
    """A module of the program that runs in the sandbox."""
    if "_smolith_guest" not in sys.modules:
        exec(_native.guest_installer(), {})
    return importlib.import_module(f"_smolith_guest.{name}")
