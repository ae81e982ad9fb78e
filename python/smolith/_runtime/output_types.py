"""`output_type`: the schema that the model is held to, and the instance that the caller gets."""

from __future__ import annotations

from typing import Any

from .._types.instances import build
from .._types.schemas import is_pydantic, schema_of
from ..tools._spec import strict


def schema_for(output_type: Any) -> dict[str, Any]:
    if isinstance(output_type, dict):
        return output_type
    if is_pydantic(output_type):
        return output_type.model_json_schema()
    if isinstance(output_type, str):
        raise TypeError("`output_type` must be a class, a type hint or a JSON Schema as a dict, not a string.")
    return strict(schema_of(output_type))


def instance_of(output_type: Any, answer: Any) -> Any:
    """Raises ValueError or TypeError for an answer that fits the schema but not the type's own checks."""
    return answer if isinstance(output_type, dict) else build(output_type, answer)
