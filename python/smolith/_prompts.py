"""The shape of an agent's Jinja templates. Give only those that you want to replace."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypedDict

from . import _native


class PlanningPromptTemplate(TypedDict, total=False):
    initial_plan: str
    update_plan_pre_messages: str
    update_plan_post_messages: str


class ManagedAgentPromptTemplate(TypedDict, total=False):
    task: str
    report: str


class FinalAnswerPromptTemplate(TypedDict, total=False):
    pre_messages: str
    post_messages: str


class PromptTemplates(TypedDict, total=False):
    system_prompt: str
    user_prompt_template: str
    planning: PlanningPromptTemplate
    managed_agent: ManagedAgentPromptTemplate
    final_answer: FinalAnswerPromptTemplate


def populate_template(template: str, variables: dict[str, Any]) -> str:
    """Renders a template of your own with any Python objects. It needs Jinja2, which agents themselves do not."""
    from ._optional import require

    jinja = require("jinja2", "jinja")
    return jinja.Template(template, undefined=jinja.StrictUndefined).render(**variables)


def flatten(templates: Mapping[str, Any]) -> dict[str, str]:
    """The templates by Rust's names, such as `planning.initial_plan`."""
    flat = {}
    for name, entry in templates.items():
        flat.update(
            {f"{name}.{part}": text for part, text in entry.items()} if isinstance(entry, dict) else {name: entry}
        )
    return flat


def completed(writes_code: bool, given: Mapping[str, Any] | None) -> Any:
    """The built-in templates of this kind of agent, with `given` laid over them."""
    templates: dict[str, Any] = {}
    for name, text in (dict(_native.default_templates(writes_code)) | flatten(given or {})).items():
        group, _, part = name.rpartition(".")
        (templates.setdefault(group, {}) if group else templates)[part] = text
    return templates


class DefaultTemplates:
    """Gives an agent its own copy of the built-in templates when it first reads them."""

    def __get__(self, agent: Any, owner: type | None = None) -> Any:
        return (
            self if agent is None else vars(agent).setdefault("prompt_templates", completed(agent._writes_code, None))
        )


EMPTY_PROMPT_TEMPLATES: PromptTemplates = {
    "system_prompt": "",
    "planning": {"initial_plan": "", "update_plan_pre_messages": "", "update_plan_post_messages": ""},
    "managed_agent": {"task": "", "report": ""},
    "final_answer": {"pre_messages": "", "post_messages": ""},
}
