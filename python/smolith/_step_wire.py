"""Steps as Rust serializes them, and back.

A step keeps the record that it was made from, since that holds more than its fields show: native tool calls,
each call's own result, signed reasoning. Going back, only the fields that were edited replace their part of it.
"""

from __future__ import annotations

from typing import Any

from . import _media
from ._errors import (
    AgentError,
    AgentExecutionError,
    AgentMaxStepsError,
    AgentParsingError,
    AgentToolCallError,
    AgentToolExecutionError,
)
from ._steps import ActionStep, MemoryStep, PlanningStep, TaskStep, ToolCall
from .models import ChatMessage, MessageRole, parse_json_if_needed
from .models._messages import text_of
from .models._wire import Wire, as_json, history_to_wire, reply_from_wire, usage_from_wire, usage_to_wire
from .monitoring import Timing

CODE_TOOL = "python_interpreter"

_ERRORS: dict[str, type[AgentError]] = {
    "parsing": AgentParsingError,
    "tool_call": AgentToolCallError,
    "tool_failure": AgentToolExecutionError,
    "out_of_steps": AgentMaxStepsError,
    "execution": AgentExecutionError,
}


def from_wire(wire: Wire, prompt: tuple[list[Wire], int] | None, position: int) -> Any:
    """The step for a record, without its output. Its `position` in memory gives a step of code its call's id."""
    media = [_media.from_wire(each) for each in wire.get("media", ())] or None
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
        "observations": _observations(wire),
        "is_final_answer": wire["is_final"],
    }


def _observations(wire: Wire) -> str | None:
    texts = [result["text"] for result in wire.get("results", ())] + [wire.get("observation")]
    # Callbacks count on text from any code that ran to its end.
    is_absent = texts == [None] and (wire.get("code") is None or wire.get("error") is not None)
    return None if is_absent else "\n".join(text for text in texts if text is not None)


def records_of(step: Any) -> list[Wire]:
    """The records that show the model what `step.to_messages()` returns."""
    if type(step).to_messages in (ActionStep.to_messages, PlanningStep.to_messages, TaskStep.to_messages):
        return [to_wire(step)]
    records = []
    for message in history_to_wire(map(_as_text, step.to_messages())):
        if message["role"] == "assistant":
            records.append({"kind": "action", "reply": message})
        else:
            text = "\n".join(part["text"] for part in message["parts"] if "text" in part)
            media = [part["media"] for part in message["parts"] if "media" in part]
            records.append({"kind": "action", "notice": text, "media": media})
    return records


def _as_text(message: Any) -> ChatMessage:
    return ChatMessage(message["role"], message["content"])


def to_wire(step: Any) -> Wire:
    """The record of a task, a plan or an action, without the action's output."""
    wire = dict(getattr(step, "_record", {}))
    if isinstance(step, TaskStep):
        return {"kind": "task", "task": step.task, "media": _media_of(step, step.task_images, wire)}
    start, end = (step.timing.start_time, step.timing.end_time) if step.timing else (0, 0)
    wire |= {"usage": usage_to_wire(step.token_usage), "timing": {"start": start, "end": end or start}}
    if isinstance(step, PlanningStep):
        return wire | {"kind": "planning", "plan": step.plan}
    wire |= {"kind": "action", "number": step.step_number, "code": step.code_action, "is_final": step.is_final_answer}
    wire["media"] = _media_of(step, step.observations_images, wire)
    wire["error"] = _error_of(step.error, wire.get("error"))
    _put_reply(step, wire)
    _put_observations(step.observations, wire)
    return wire


def _media_of(step: Any, images: list[Any] | None, wire: Wire) -> list[Wire]:
    known = dict(zip(map(id, getattr(step, "_images", ())), wire.get("media", ()), strict=False))
    return [known.get(id(image)) or _media.to_wire(image) for image in images or ()]


def _error_of(error: Any, before: Wire | None) -> Wire | None:
    if error is None or (before and before["message"] == str(error)):
        return error and before
    return {"kind": "out_of_steps" if isinstance(error, AgentMaxStepsError) else "execution", "message": str(error)}


def _put_reply(step: ActionStep, wire: Wire) -> None:
    parts = (wire.get("reply") or {}).get("parts", [])
    text = text_of(step.model_output)
    if text != "".join(part.get("text", "") for part in parts):
        parts = [{"text": text}] * bool(text) + [part for part in parts if "tool_call" in part]
    calls = [call for call in step.tool_calls or [] if not (call.name == CODE_TOOL and isinstance(call.arguments, str))]
    before = [(call["id"], call["name"], parse_json_if_needed(call["arguments"])) for call in wire.get("calls", ())]
    if before != [(call.id, call.name, call.arguments) for call in calls]:
        wire["calls"] = [{"id": call.id, "name": call.name, "arguments": as_json(call.arguments)} for call in calls]
        parts = [part for part in parts if "text" in part] + [{"tool_call": call} for call in wire["calls"]]
        results = {result["id"]: result for result in wire.get("results", ())}
        blank = {"text": "", "is_error": False}
        wire["results"] = [results.get(call.id, {"id": call.id, "name": call.name, **blank}) for call in calls]
    wire["reply"] = {"role": "assistant", "parts": parts} if parts else None


def _put_observations(observations: Any, wire: Wire) -> None:
    if observations == _observations(wire):
        return
    text = None if observations is None else str(observations)
    results = wire.get("results")
    told = "\n".join(result["text"] for result in results or ())
    if not results:
        wire["observation"] = text
    elif len(results) > 1 and told.strip() and text and text.startswith(told):
        wire["observation"] = text[len(told) :].lstrip("\n") or None
    else:
        # Nothing says which call an edit is about, so the first result carries it whole.
        wire["results"] = [{**result, "text": "" if index else text or ""} for index, result in enumerate(results)]
        wire["observation"] = None
