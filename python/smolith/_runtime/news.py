"""Turns a run's news into memory, log lines and the items of a stream."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .._memory.from_record import from_record
from .._memory.results import ActionOutput, ToolOutput
from .._memory.to_record import CODE_TOOL
from .._types.console import Styled, warn
from ..agent_types import handle_agent_output_types
from ..memory import ActionStep, FinalAnswerStep, PlanningStep, SystemPromptStep, ToolCall
from ..models import ChatMessageStreamDelta
from ..monitoring import AgentLogger, LogLevel

if TYPE_CHECKING:
    from .run import Run

_LOG_METHODS = frozenset(name for name in vars(AgentLogger) if name.startswith("log"))


class Scribe:
    """Hears the news of one run."""

    def __init__(self, run: Run) -> None:
        self._run, self._conversation, self._logger = run, run.conversation, run.agent.logger
        self._heeds_level = type(self._logger) is AgentLogger and vars(self._logger).keys().isdisjoint(_LOG_METHODS)
        #: The step that callbacks are given. It joins memory after them.
        self.finishing: Any = None
        #: The step that an overridden `step` filled in.
        self.own_step: ActionStep | None = None
        self.final: FinalAnswerStep | None = None
        self.step_started = time.time()
        #: Whether some model call of the run reported no token counts.
        self.lacks_usage = False
        self._open_calls: dict[str, ToolCall] = {}
        self._had_calls = self._code_has_threads = False
        self._is_mid_line = False
        self._system_prompt: str | None = None
        # Every step's prompt is a prefix of one list, for as long as history only grows.
        self._prompt: list[Any] = []
        self._is_prompted = False

    @property
    def is_logging(self) -> bool:
        """Whether the lines about a step may be shown."""
        return not self._heeds_level or self._logger.level >= LogLevel.INFO

    @property
    def has_parallel_calls(self) -> bool:
        return len(self._open_calls) > 1 or self._code_has_threads

    def hear(self, kind: str, payload: Any) -> Iterator[Any]:
        if kind == "event":
            if self._is_mid_line and payload["type"] != "text":
                self._end_line()
            yield from getattr(self, f"_on_{payload['type']}")(payload) or ()
        elif kind in ("steps", "finishing"):
            self.update(payload, holds_last=kind == "finishing")
        elif kind == "finished":
            yield from self._finish()
        elif kind == "item":
            yield payload
        elif kind == "any_event" and self._run.on_event is not None:
            self._run.on_event(payload)

    def update(self, update: tuple[int, list[Any], str | None], holds_last: bool = False) -> None:
        """Makes Python's memory what Rust's has become."""
        kept, records, system_prompt = update
        memory, mirror = self._conversation.memory, self._conversation.mirror
        self.keep_finishing()
        if system_prompt is not None:
            memory.system_prompt = SystemPromptStep(system_prompt)
            self._system_prompt = system_prompt
        if kept < mirror.length:
            memory.steps[mirror.rewind(kept) :] = []
        for index, (record, output) in enumerate(records):
            is_held = holds_last and index == len(records) - 1
            if record["kind"] == "final_answer":
                mirror.length += 1
                if is_held:
                    self.finishing = self.final = self._final_step(output, record["best_effort"])
                continue
            step = self.step_of(record, output, is_new=is_held)
            if is_held and self.own_step is not None and isinstance(step, ActionStep):
                step = _merged(self.own_step, step)
            mirror.add(step)
            if is_held:
                self.finishing = step
            else:
                memory.steps.append(step)

    def step_of(self, record: dict[str, Any], output: Any, is_new: bool) -> Any:
        prompt = (self._prompt, len(self._prompt)) if is_new and self._is_prompted else None
        step = from_record(record, prompt, len(self._conversation.memory.steps))
        if output is not None:
            vars(step)["_output"] = self._run.loader_of(output)
        elif isinstance(step, ActionStep):
            vars(step)["action_output"] = None
        asker = self._run.hooks.asker
        if is_new and asker.reply is not None and step.model_output_message is not None:
            step.model_output_message.raw, asker.reply = getattr(asker.reply, "raw", None), None
        return step

    def _final_step(self, output: Any, is_best_effort: bool) -> FinalAnswerStep:
        step = object.__new__(FinalAnswerStep)
        read = self._run.answer_reader(output, is_best_effort)
        vars(step)["_output"] = lambda: handle_agent_output_types(read())
        return step

    def keep_finishing(self) -> None:
        step, self.finishing = self.finishing, None
        if step is not None and not isinstance(step, FinalAnswerStep):
            self._conversation.memory.steps.append(step)

    def edits(self, with_system_prompt: bool = True) -> dict[str, Any] | None:
        """What users have changed in memory since Rust last heard."""
        memory = self._conversation.memory
        edits: dict[str, Any] = {}
        if (steps := self._conversation.mirror.edits(memory.steps)) is not None:
            edits["steps"] = steps
        if with_system_prompt and memory.system_prompt.system_prompt != self._system_prompt:
            edits["system_prompt"] = self._system_prompt = memory.system_prompt.system_prompt
        return edits or None

    def _finish(self) -> Iterator[Any]:
        step = self.finishing
        self.keep_finishing()
        self._end_line()
        if not isinstance(step, ActionStep | PlanningStep):
            return
        self.lacks_usage |= step.token_usage is None
        if isinstance(step, PlanningStep):
            self._logger.log_markdown(step.plan)
            self._conversation.monitor._count(step.token_usage)
        else:
            if self._run.is_streamed and self.own_step is None:
                yield from self.outputs_of(step)
            self._log(step)
            self._conversation.step_number, self.own_step = step.step_number + 1, None
        yield step

    def outputs_of(self, step: ActionStep) -> Iterator[Any]:
        """The items that end a step's own stream."""
        if step.error is not None:
            return
        if step.is_final_answer and step.code_action is None and step.tool_calls and not self._had_calls:
            call = step.tool_calls[0]
            yield call
            yield ToolOutput(call.id, step.action_output, True, str(step.action_output), call)
        yield ActionOutput(step.action_output, step.is_final_answer)

    def _log(self, step: ActionStep) -> None:
        if self.is_logging and step.model_output and not self._run.agent.stream_outputs:
            self._logger.log_markdown(str(step.model_output), title="The model's reply", level=LogLevel.DEBUG)
        if self.is_logging and step.observations and step.code_action is not None:
            self._logger.log(Styled(step.observations))
        if step.error is not None:
            self._logger.log_error(str(step.error))
        self._conversation.monitor.update_metrics(step)

    def _end_line(self) -> None:
        if self._is_mid_line:
            self._is_mid_line = False
            self._logger.log("")

    def _on_run_started(self, event: dict[str, Any]) -> None:
        self._conversation.run_id, self._conversation.task = event["run_id"], event["task"]
        model = self._run.agent.model
        subtitle = " ".join(filter(None, (type(model).__name__, str(getattr(model, "model_id", None) or ""))))
        self._logger.log_task(event["task"].strip(), subtitle, title=self._run.agent.name)

    def _on_step_started(self, event: dict[str, Any]) -> None:
        self._conversation.step_number, self.step_started = event["step"], event["time"]
        self._is_prompted = self._had_calls = self._code_has_threads = False
        if self.is_logging:
            titles = {"plan": "Plan", "conclusion": "Out of steps"}
            self._logger.log_rule(titles.get(event["purpose"], f"Step {event['step']}"))

    def _on_prompted(self, event: dict[str, Any]) -> None:
        if event["kept"] < len(self._prompt):
            self._prompt = self._prompt[: event["kept"]]
        self._prompt += event["messages"]
        self._is_prompted = True

    def _on_text(self, event: dict[str, Any]) -> list[Any]:
        self._is_mid_line = True
        self._logger.log(Styled(event["text"], "dim"), end="")
        return [ChatMessageStreamDelta(event["text"])]

    def _on_retrying(self, event: dict[str, Any]) -> None:
        self._logger.log(Styled(f"Asking the model again: {event['reason']}", "yellow"))

    def _on_warning(self, event: dict[str, Any]) -> None:
        warn(event["text"])

    def _on_code(self, event: dict[str, Any]) -> list[Any]:
        # One of its threads would hold up the others' calls if its own ran on the caller's thread.
        self._code_has_threads = "thread" in event["code"].lower()
        if self.is_logging:
            self._logger.log_code("Running this code:", event["code"])
        return [ToolCall(CODE_TOOL, event["code"], f"call_{len(self._conversation.memory.steps)}")]

    def _on_tool_called(self, event: dict[str, Any]) -> list[Any]:
        if self._run.agent._writes_code:
            return []
        call = self._open_calls[event["id"]] = ToolCall(event["name"], event["arguments"], event["id"])
        self._had_calls = True
        self._logger.log(Styled(call, "cyan"))
        return [call]

    def _on_tool_returned(self, event: dict[str, Any]) -> list[Any]:
        if (call := self._open_calls.pop(event["id"], None)) is None or event["is_error"]:
            return []
        self._logger.log(Styled(event["output"]))
        output = self._run.hooks.toolbox.take_result(call.name, event["output"])
        return [ToolOutput(call.id, output, call.name == "final_answer", event["output"], call)]


def _merged(own: ActionStep, judged: ActionStep) -> ActionStep:
    """The user's own object, with what the loop has since decided."""
    decided = {name: vars(judged)[name] for name in ("timing", "is_final_answer", "_record", "_revision")}
    vars(own).update(decided, error=own.error or judged.error, _images=tuple(own.observations_images or ()))
    return own
