"""The class that every tool derives from."""

from __future__ import annotations

import functools
import inspect
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from .. import _native, _scope
from .._values import Values
from ..agent_types import handle_agent_input_types, handle_agent_output_types
from ..utils import is_valid_name
from ._sharing import ToolSharing
from ._spec import spec_of

AUTHORIZED_TYPES = ["string", "boolean", "integer", "number", "image", "audio", "array", "object", "any", "null"]

_setup_locks: dict[int, threading.RLock] = {}


class BaseTool(ABC):
    """Anything with a name that an agent can call."""

    name: str

    @abstractmethod
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...


class Tool(ToolSharing, BaseTool):
    """A tool with state. Set the four attributes below and write `forward`, which may be async.

    Attributes:
        name: The Python identifier by which the model calls it.
        description: What it does and what it returns.
        inputs: Each argument's JSON Schema, with a `type` and a `description`. `"nullable": True` makes it optional.
        output_type: One of `AUTHORIZED_TYPES`.
        output_schema: The JSON Schema of the result, if it has a known structure.
        needs_approval: Whether the user must approve each call, or a function of the arguments that says so.
        safe_to_repeat: Whether a call may be made again when a crash left its outcome unknown.
    """

    name: str
    description: str
    inputs: dict[str, dict[str, Any]]
    output_type: str
    output_schema: dict[str, Any] | None = None
    needs_approval: bool | Callable[..., Any] = False
    safe_to_repeat: bool = False
    is_initialized: bool = False
    skip_forward_signature_validation: bool = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.is_initialized = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        initialize = cls.__init__

        @functools.wraps(initialize)
        def initialize_and_validate(self: Tool, *args: Any, **kwargs: Any) -> None:
            initialize(self, *args, **kwargs)
            # Only the outermost constructor has set every attribute.
            if type(self) is cls:
                self.validate_arguments()

        cls.__init__ = initialize_and_validate  # type: ignore[method-assign]

    def validate_arguments(self) -> None:
        """Checks the attributes, and that `forward` takes what `inputs` lists."""
        for attribute, kind in (("description", str), ("name", str), ("inputs", dict), ("output_type", str)):
            if not isinstance(getattr(self, attribute, None), kind):
                raise TypeError(f"{type(self).__name__} needs the attribute `{attribute}`, a {kind.__name__}.")
        if not isinstance(self.output_schema, dict | None):
            raise TypeError(f"The `output_schema` of {self.name} must be a dict.")
        if not is_valid_name(self.name):
            raise ValueError(f"{self.name!r} cannot name a tool: use a Python identifier that is not a keyword.")
        for argument, schema in self.inputs.items():
            _validate_input(f"Input {argument!r} of {self.name}", schema)
        if self.output_type not in AUTHORIZED_TYPES:
            raise AssertionError(f"The `output_type` of {self.name} must be one of {AUTHORIZED_TYPES}.")
        if not self.skip_forward_signature_validation:
            takes = set(inspect.signature(self.forward).parameters) - {"self"}
            if takes != set(self.inputs):
                raise TypeError(
                    f"`forward` of {self.name} takes {sorted(takes)}, but its `inputs` are {sorted(self.inputs)}."
                )

    def setup(self) -> None:
        """Override this for costly preparation. It runs before the first call."""
        self.is_initialized = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Does the tool's work."""
        raise NotImplementedError(f"{type(self).__name__} must define `forward`.")

    def __call__(self, *args: Any, sanitize_inputs_outputs: bool = False, **kwargs: Any) -> Any:
        """Runs the tool and returns its result, waiting for it if `forward` is async."""
        if not self.is_initialized:
            self._prepare()
        if len(args) == 1 and not kwargs and isinstance(args[0], dict) and args[0].keys() <= self.inputs.keys():
            kwargs, args = args[0], ()
        if not sanitize_inputs_outputs:
            return _scope.resolve(self.forward(*args, **kwargs))
        raw_args, kwargs = handle_agent_input_types(*args, **kwargs)
        return handle_agent_output_types(_scope.resolve(self.forward(*raw_args, **kwargs)), self.output_type)

    def to_code_prompt(self) -> str:
        """The tool as a `CodeAgent`'s model is shown it."""
        return _native.tool_prompt(spec_of(self), True)

    def to_tool_calling_prompt(self) -> str:
        """The tool as a line of a prompt, with its arguments' schemas."""
        return _native.tool_prompt(spec_of(self), False)

    def _prepare(self) -> None:
        # Parallel calls must not each load a model. A lock on the tool itself would keep it from being copied.
        with _setup_locks.setdefault(id(self), threading.RLock()):
            if not self.is_initialized:
                _scope.resolve(self.setup())  # type: ignore[func-returns-value]
                self.is_initialized = True
        _setup_locks.pop(id(self), None)

    def _native_tool(self) -> _native.NativeTool | None:
        """The Rust tool that an agent may call in place of this object."""
        return None


def _validate_input(subject: str, schema: Any) -> None:
    if not (isinstance(schema, dict) and {"type", "description"} <= schema.keys()):
        raise AssertionError(f"{subject} must be a dict with the keys 'type' and 'description'.")
    kinds = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    if not all(isinstance(kind, str) for kind in kinds):
        raise TypeError(f"{subject} must have a string or a list of strings as its type.")
    if unknown := [kind for kind in kinds if kind not in AUTHORIZED_TYPES]:
        raise ValueError(f"{subject} has the types {unknown}, which are not among {AUTHORIZED_TYPES}.")


def validate_tool_arguments(tool: Tool, arguments: Any) -> None:
    """Raises what an agent would tell its model about these arguments: a ValueError that is also a TypeError."""
    named = arguments if isinstance(arguments, dict) else dict(zip(tool.inputs, [arguments], strict=False))
    if problem := _native.check_arguments(spec_of(tool), Values().dump(named)):
        raise _ArgumentError(problem)


class _ArgumentError(TypeError, ValueError):
    pass
