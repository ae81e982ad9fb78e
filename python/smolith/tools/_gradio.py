"""A Gradio app as a tool, and a tool as a Gradio app."""

from __future__ import annotations

import json
import mimetypes
import os
import tempfile
import urllib.parse
from typing import Any

from .. import _media
from .._optional import require
from ..agent_types import AgentAudio, handle_agent_output_types
from ._adapters import Adapter, identifier
from ._spec import type_of
from ._tool import Tool

_MEDIA_TYPES = {"Image": "image", "Audio": "audio"}


class SpaceTool(Adapter):
    _why_unsavable = "it is a connection to a Gradio Space"

    def __init__(self, space_id: str, name: str, description: str, api_name: str | None, token: str | None) -> None:
        super().__init__()
        # Given no token, the client would send the stored one to any address.
        host = urllib.parse.urlsplit(space_id).hostname
        is_foreign = host is not None and not host.endswith(".hf.space")
        self.client = require("gradio_client", "gradio").Client(
            space_id, token=token or (False if is_foreign else None), verbose=False, analytics_enabled=False
        )
        endpoints = self.client.view_api(return_format="dict", print_info=False)["named_endpoints"]
        self.api_name = "/" + api_name.lstrip("/") if api_name else next(iter(endpoints), None)
        if self.api_name not in endpoints:
            raise KeyError(f"{space_id} has no endpoint {self.api_name}. It has {list(endpoints)}.")
        endpoint = endpoints[self.api_name]
        self.name = name or identifier((str(self.api_name) if host else space_id).rpartition("/")[2])
        self.description = description or endpoint.get("description") or f"Calls {self.api_name} of {space_id}."
        self._parameters = {identifier(each["parameter_name"]): each for each in endpoint["parameters"]}
        self.inputs = {name: _input_of(each) for name, each in self._parameters.items()}
        self._outputs = [_MEDIA_TYPES.get(each["component"]) for each in endpoint["returns"]]
        self.output_type = (self._outputs[0] if len(self._outputs) == 1 else None) or "any"

    def _run(self, arguments: dict[str, Any]) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            sent = {}
            for name, value in self._given(arguments).items():
                parameter = self._parameters[name]
                sent[parameter["parameter_name"]] = _upload(value, folder) if _takes_files(parameter) else value
            result = self.client.predict(api_name=self.api_name, **sent)
        if len(self._outputs) < 2:
            return self._received(result, self.output_type)
        return tuple(map(self._received, result, self._outputs))

    def _received(self, value: Any, kind: str | None) -> Any:
        if kind not in _MEDIA_TYPES.values() or not isinstance(value, str):
            return value
        # The app chooses this text, and must not name a file that was here already.
        if not os.path.realpath(value).startswith(os.path.join(os.path.realpath(self.client.output_dir), "")):
            raise ValueError(f"The app answered with text where it promised a file of {kind}.")
        return handle_agent_output_types(value, kind)


def _takes_files(parameter: dict[str, Any]) -> bool:
    return "gradio.FileData" in json.dumps(parameter["type"])


def _input_of(parameter: dict[str, Any]) -> dict[str, Any]:
    described: dict[str, Any] = {"type": type_of(parameter["type"]), "description": parameter.get("label") or ""}
    if _takes_files(parameter):
        described["type"] = _MEDIA_TYPES.get(parameter["component"], "any")
        described["description"] += " (a file: its content, its path or its URL)"
    elif "enum" in parameter["type"]:
        described["enum"] = parameter["type"]["enum"]
    return described | ({"nullable": True} if parameter["parameter_has_default"] else {})


def _upload(value: Any, folder: str) -> Any:
    """What the client uploads for a file's path, URL or content."""
    if isinstance(value, list | tuple):
        return [_upload(each, folder) for each in value]
    if not isinstance(value, str | os.PathLike):
        mime, data = ("", value) if isinstance(value, bytes) else _media.encode(value)
        suffix = mimetypes.guess_extension(getattr(value, "mime", mime))
        with tempfile.NamedTemporaryFile(dir=folder, suffix=suffix, delete=False) as file:
            file.write(data)
        value = file.name
    return require("gradio_client", "gradio").handle_file(str(value))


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
