"""What a run takes from its surroundings: the server that wants it, and the caller's span."""

from __future__ import annotations

import contextvars
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .._native import ServedTurn
    from .conversation import Conversation


class Seat(NamedTuple):
    """A server's turn for `agent`, to be taken at the conversation of its conversation."""

    agent: Any
    conversation: Conversation
    turn: ServedTurn


current: contextvars.ContextVar[Seat | None] = contextvars.ContextVar("smolith_seat", default=None)


def seat_for(agent: Any) -> Seat | None:
    """The seat of the run that `agent` begins now. Runs within that run have none."""
    seat = current.get()
    return seat if seat is not None and seat.agent is agent and not seat.conversation.is_taken() else None


def trace_parent() -> str | None:
    """The caller's OpenTelemetry span. A program that has not imported the API has none."""
    trace = sys.modules.get("opentelemetry.trace")
    span = trace.get_current_span().get_span_context() if trace else None
    if span is None or not span.is_valid:
        return None
    return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags & 1:02x}"
