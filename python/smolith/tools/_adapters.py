"""Other libraries' tools as ours."""

from __future__ import annotations

import inspect
import keyword
import os
import re
from collections.abc import Iterable
from typing import Any

from .._function_type_hints_utils import hints_of
from .._types.schemas import schema_of
from ._host_files import allowed_roots, permitted_copies
from ._spec import by_name, inputs_of
from ._tool import Tool


def identifier(name: str) -> str:
    """The nearest name that code can call."""
    name = re.sub(r"\W", "_", name, flags=re.ASCII)
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"_{name}"


class Adapter(Tool):
    """A tool whose `inputs` are known only at run time."""

    skip_forward_signature_validation = True
    output_type = "any"

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        arguments = by_name(self.name, self.inputs, args, kwargs)
        if unknown := sorted(arguments.keys() - self.inputs.keys()):
            raise TypeError(f"{self.name} takes {list(self.inputs)}, not {unknown}.")
        return self._run(arguments)

    def _given(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Models pass None for an optional argument that they mean to leave out."""
        left_out = {name for name, value in arguments.items() if value is None and self.inputs[name].get("nullable")}
        return {name: value for name, value in arguments.items() if name not in left_out}

    def _run(self, arguments: dict[str, Any]) -> Any:
        raise NotImplementedError


class LangChainTool(Adapter):
    _why_unsavable = "it wraps a LangChain object"

    def __init__(self, langchain_tool: Any) -> None:
        super().__init__()
        self.langchain_tool = langchain_tool
        self.name = identifier(langchain_tool.name.lower())
        self.description = langchain_tool.description
        # This schema leaves out the arguments that LangChain injects. A tool of one plain string has none.
        has_schema = getattr(langchain_tool, "args_schema", None) is not None
        schema = langchain_tool.tool_call_schema if has_schema else None
        if schema is None:
            properties = langchain_tool.args
            required = [name for name, each in properties.items() if "default" not in each]
            schema = {"properties": properties, "required": required}
        self.inputs = inputs_of(schema if isinstance(schema, dict) else schema.model_json_schema())
        for each in self.inputs.values():
            each.pop("title", None)

    def _run(self, arguments: dict[str, Any]) -> Any:
        wrapped = self.langchain_tool
        is_only_async = getattr(wrapped, "coroutine", None) and not getattr(wrapped, "func", None)
        return (wrapped.ainvoke if is_only_async else wrapped.invoke)(self._given(arguments))


class GradioTool(Adapter):
    _why_unsavable = "it wraps a Gradio tool object"

    def __init__(self, gradio_tool: Any, allow_paths: Iterable[str | os.PathLike[str]] = ()) -> None:
        super().__init__()
        self._allowed = allowed_roots(allow_paths)
        if not all(hasattr(gradio_tool, each) for each in ("name", "description", "run")):
            raise TypeError(
                "from_gradio takes an object with `name`, `description` and `run`, as in gradio_tools. "
                "For a running Gradio app, pass its address to Tool.from_space."
            )
        self._gradio_tool = gradio_tool
        self.name = identifier(gradio_tool.name)
        self.description = gradio_tool.description
        hints = hints_of(gradio_tool.run)
        self.inputs = {}
        for name, parameter in inspect.signature(gradio_tool.run).parameters.items():
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                optional = {} if parameter.default is parameter.empty else {"nullable": True}
                self.inputs[name] = {"description": "", **schema_of(hints.get(name, Any)), **optional}

    def _run(self, arguments: dict[str, Any]) -> Any:
        with permitted_copies(self._given(arguments), self._allowed) as given:
            return self._gradio_tool.run(**given)
