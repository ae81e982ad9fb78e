"""A tool as a Gradio app."""

from __future__ import annotations

import json
from typing import Any

from .._imports import require
from ..agent_types import AgentAudio
from ._tool import Tool


def launch_gradio_demo(tool: Tool) -> None:
    """Serves a page on which to try the tool, until the program is stopped."""
    demo_of(tool).launch()


def demo_of(tool: Tool) -> Any:
    gradio = require("gradio", "gradio")

    def component(kind: Any, label: str) -> Any:
        makers = {
            "string": gradio.Textbox,
            "boolean": gradio.Checkbox,
            "number": gradio.Number,
            "integer": lambda label: gradio.Number(label=label, precision=0),
            "image": lambda label: gradio.Image(label=label, type="pil"),
            "audio": lambda label: gradio.Audio(label=label, type="filepath"),
        }
        return makers.get(str(kind), gradio.Textbox)(label=label)

    def run(*values: Any) -> Any:
        given = zip(tool.inputs.items(), values, strict=True)
        filled = [
            (name, each, value) for (name, each), value in given if value not in (None, "") or "nullable" not in each
        ]
        result = tool(**{name: _typed(value, each["type"]) for name, each, value in filled})
        if tool.output_type == "audio":
            return str(AgentAudio(result))
        return result if tool.output_type in ("boolean", "number", "integer", "image") else str(result)

    inputs = [component(each["type"], name) for name, each in tool.inputs.items()]
    output = component(tool.output_type, "Result")
    return gradio.Interface(
        run, inputs, output, title=tool.name, description=tool.description, api_name=tool.name, flagging_mode="never"
    )


def _typed(value: Any, kind: Any) -> Any:
    """Lists and objects are typed into a text box as JSON."""
    return json.loads(value) if kind in ("array", "object") else value
