"""Tools: the functions that an agent can call."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _neighbours
from ._decorator import tool
from ._tool import AUTHORIZED_TYPES, BaseTool, Tool, validate_tool_arguments

if TYPE_CHECKING:
    from ._collection import ToolCollection, load_tool
    from ._demo import launch_gradio_demo
    from ._pipeline import PipelineTool

_HOMES = {
    "PipelineTool": "._pipeline",
    "ToolCollection": "._collection",
    "launch_gradio_demo": "._demo",
    "load_tool": "._collection",
}

__all__ = [
    "AUTHORIZED_TYPES",
    "BaseTool",
    "PipelineTool",
    "Tool",
    "ToolCollection",
    "launch_gradio_demo",
    "load_tool",
    "tool",
    "validate_tool_arguments",
]
__getattr__ = _neighbours.exports(__name__, _HOMES)
