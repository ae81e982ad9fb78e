"""A Gradio app as a tool."""

from __future__ import annotations

import io
import json
import mimetypes
import os
import tempfile
import urllib.parse
from collections.abc import Iterable
from typing import Any, BinaryIO

from .._imports import require
from .._types import media
from ..agent_types import AgentAudio, handle_agent_output_types
from ._adapters import Adapter, identifier
from ._host_files import allowed_roots, copy_into, open_permitted
from ._spec import type_of

_MEDIA_TYPES = {"Image": "image", "Audio": "audio"}


class SpaceTool(Adapter):
    _why_unsavable = "it is a connection to a Gradio Space"

    def __init__(
        self,
        space_id: str,
        name: str,
        description: str,
        api_name: str | None,
        token: str | None,
        allow_paths: Iterable[str | os.PathLike[str]],
    ) -> None:
        super().__init__()
        self._allowed = allowed_roots(allow_paths)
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
            uploads, sent = _Uploads(folder, self._allowed), {}
            for name, value in self._given(arguments).items():
                parameter = self._parameters[name]
                sent[parameter["parameter_name"]] = uploads.prepare(value, _takes_files(parameter))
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
        described["description"] += " (a file: its content, its URL, or the path of one that you were given)"
    elif "enum" in parameter["type"]:
        described["enum"] = parameter["type"]["enum"]
    return described | ({"nullable": True} if parameter["parameter_has_default"] else {})


class _Uploads:
    """Copies the files of one call into `folder`, from where the client uploads them."""

    def __init__(self, folder: str, allowed: list[str]) -> None:
        self._folder, self._allowed = folder, allowed

    def prepare(self, value: Any, is_file: bool) -> Any:
        """The value as the client takes it."""
        if isinstance(value, list | tuple):
            return [self.prepare(each, is_file) for each in value]
        if isinstance(value, dict):
            # The client uploads a dict of this form wherever it finds one, whatever the input's type.
            if require("gradio_client.utils", "gradio").is_file_obj_with_meta(value):
                return value | {"path": self._place(value["path"])}
            return {key: self.prepare(each, False) for key, each in value.items()}
        return require("gradio_client", "gradio").handle_file(self._place(value)) if is_file else value

    def _place(self, file: Any) -> str:
        """The URL that `file` is, or the path of a copy."""
        if isinstance(file, str) and file.startswith(("http://", "https://")):
            return str(file)
        source: BinaryIO
        if isinstance(file, AgentAudio):
            name, source = os.path.basename(file), open(file, "rb")
        elif isinstance(file, str | os.PathLike):
            name, source = os.path.basename(file), open_permitted(os.fspath(file), self._allowed)
        else:
            mime, data = (getattr(file, "mime", ""), file) if isinstance(file, bytes) else media.encode(file)
            name, source = "file" + (mimetypes.guess_extension(mime) or ""), io.BytesIO(data)
        return copy_into(self._folder, name, source)
