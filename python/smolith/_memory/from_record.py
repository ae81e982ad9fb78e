"""Steps from the records that Rust serializes."""

from __future__ import annotations

from typing import Any

from .._bridge.media import media_from_wire
from .._types.errors import (
    AgentError,
    AgentExecutionError,
    AgentMaxStepsError,
    AgentParsingError,
    AgentToolCallError,
    AgentToolExecutionError,
)
from ..monitoring import Timing
from .message_wire import Wire, reply_from_wire, usage_from_wire
from .messages import ChatMessage, MessageRole, parse_json_if_needed
from .steps import ActionStep, MemoryStep, PlanningStep, TaskStep, ToolCall
from .to_record import CODE_TOOL, observations_of

_ERRORS: dict[str, type[AgentError]] = {
    "parsing": AgentParsingError,
    "tool_call": AgentToolCallError,
    "tool_failure": AgentToolExecutionError,
    "out_of_steps": AgentMaxStepsError,
    "execution": AgentExecutionError,
}


def from_record(wire: Wire, prompt: tuple[list[Wire], int] | None, position: int) -> Any:
    """The step for a record, without its output. Its `position` in memory gives a step of code its call's id."""
    media = [media_from_wire(each) for each in wire.get("media", ())] or None
    step: MemoryStep
    if wire["kind"] == "task":
        step, fields = object.__new__(TaskStep), {"task": wire["task"], "task_images": media}
    else:
        timing = Timing(wire["timing"]["start"], wire["timing"]["end"])
        fields = {"timing": timing, "token_usage": usage_from_wire(wire["usage"])}
        if wire["kind"] == "planning":
            step = object.__new__(PlanningStep)
            fields |= {"plan": wire["plan"], "model_output_message": ChatMessage(MessageRole.ASSISTANT, wire["plan"])}
        else:
            step = object.__new__(ActionStep)
            fields |= _action_fields(wire, position) | {"observations_images": media}
    vars(step).update(fields, _revision=object(), _record=wire, _images=tuple(media or ()))
    if prompt is not None and wire["kind"] != "task":
        vars(step)["_prompt"] = prompt
    return step


def _action_fields(wire: Wire, position: int) -> dict[str, Any]:
    reply = wire["reply"] and reply_from_wire(wire["reply"], wire["usage"])
    calls = [ToolCall(call["name"], parse_json_if_needed(call["arguments"]), call["id"]) for call in wire["calls"]]
    if wire["code"] is not None:
        calls = [ToolCall(CODE_TOOL, wire["code"], f"call_{position}")]
    error = wire["error"]
    return {
        "step_number": wire["number"],
        "tool_calls": calls or None,
        "error": error and _ERRORS.get(error["kind"], AgentError)(error["message"]),
        "model_output_message": reply,
        "model_output": reply and reply.content,
        "code_action": wire["code"],
        "observations": observations_of(wire),
        "is_final_answer": wire["is_final"],
    }
