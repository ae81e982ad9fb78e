"""Whether a tool's class can be saved."""

from __future__ import annotations

from . import _imports
from ._sharing.source import module_source

__all__ = ["validate_tool_attributes"]
__getattr__ = _imports.shared_names(__name__)


def validate_tool_attributes(cls: type, check_imports: bool = True) -> None:
    """Raises ValueError, with the reason, if the class cannot be written down as a module that stands alone.

    `check_imports` makes no difference, as saving copies the imports that the class needs.
    """
    try:
        module_source(cls)
    except ValueError as error:
        raise ValueError(f"{cls.__name__} cannot be saved: {error}") from None
