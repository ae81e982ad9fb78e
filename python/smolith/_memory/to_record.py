"""Steps as the records that Rust serializes.

A step keeps the record that it was made from, since that holds more than its fields show: native tool calls,
each call's own result, signed reasoning. Going back, only the fields that were edited replace their part of it.
"""

from __future__ import annotations

from typing import Any

from .._bridge.media import media_to_wire
from .._types.errors import AgentMaxStepsError
from .message_wire import Wire, as_json, usage_to_wire
from .messages import parse_json_if_needed, text_of

CODE_TOOL = "python_interpreter"


def observations_of(wire: Wire) -> str | None:
    texts = [result["text"] for result in wire.get("results", ())] + [wire.get("observation")]
    # Callbacks count on text from any code that ran to its end.
    is_absent = texts == [None] and (wire.get("code") is None or wire.get("error") is not None)
    return None if is_absent else "\n".join(text for text in texts if text is not None)


def to_record(step: Any) -> Wire:
    """The record of a task, a plan or an action, without the action's output."""
    wire = dict(getattr(step, "_record", {}))
    if step._record_kind == "task":
        return {"kind": "task", "task": step.task, "media": _media_of(step, step.task_images, wire)}
    start, end = (step.timing.start_time, step.timing.end_time) if step.timing else (0, 0)
    wire |= {"usage": usage_to_wire(step.token_usage), "timing": {"start": start, "end": end or start}}
    if step._record_kind == "planning":
        return wire | {"kind": "planning", "plan": step.plan}
    wire |= {"kind": "action", "number": step.step_number, "code": step.code_action, "is_final": step.is_final_answer}
    wire["media"] = _media_of(step, step.observations_images, wire)
    wire["error"] = _error_of(step.error, wire.get("error"))
    _put_reply(step, wire)
    _put_observations(step.observations, wire)
    return wire


def _media_of(step: Any, images: list[Any] | None, wire: Wire) -> list[Wire]:
    known = dict(zip(map(id, getattr(step, "_images", ())), wire.get("media", ()), strict=False))
    return [known.get(id(image)) or media_to_wire(image) for image in images or ()]


def _error_of(error: Any, before: Wire | None) -> Wire | None:
    if error is None or (before and before["message"] == str(error)):
        return error and before
    return {"kind": "out_of_steps" if isinstance(error, AgentMaxStepsError) else "execution", "message": str(error)}


def _put_reply(step: Any, wire: Wire) -> None:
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
    if observations == observations_of(wire):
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
