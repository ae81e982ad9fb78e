"""The shape of an agent's Jinja templates. Give only those that you want to replace."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypedDict

from .. import _native

# Prompt files from early versions of smolagents have these, which it too has stopped using.
_RETIRED = ("planning.initial_facts", "planning.update_facts_pre_messages", "planning.update_facts_post_messages")


class PlanningPromptTemplate(TypedDict, total=False):
    """What asks for the first plan, and for each later one."""

    initial_plan: str
    update_plan_pre_messages: str
    update_plan_post_messages: str


class ManagedAgentPromptTemplate(TypedDict, total=False):
    """What wraps a managed agent's task, and its answer."""

    task: str
    report: str


class FinalAnswerPromptTemplate(TypedDict, total=False):
    """What asks for a best effort when the steps have run out."""

    pre_messages: str
    post_messages: str


class PromptTemplates(TypedDict, total=False):
    """An agent's Jinja templates. Those left out stay as they are built in."""

    system_prompt: str
    user_prompt_template: str
    planning: PlanningPromptTemplate
    managed_agent: ManagedAgentPromptTemplate
    final_answer: FinalAnswerPromptTemplate


def populate_template(template: str, variables: dict[str, Any]) -> str:
    """Renders a template of your own with any Python objects. It needs Jinja2, which agents themselves do not."""
    from .._imports import require

    jinja = require("jinja2", "jinja")
    return jinja.Template(template, undefined=jinja.StrictUndefined).render(**variables)


def flatten(templates: Mapping[str, Any]) -> dict[str, str]:
    """The templates by Rust's names, such as `planning.initial_plan`."""
    if not isinstance(templates, Mapping):
        raise TypeError(f"`prompt_templates` must be a dict of templates by name, not {templates!r:.60}.")
    flat = {}
    for name, entry in templates.items():
        flat.update(
            {f"{name}.{part}": text for part, text in entry.items()} if isinstance(entry, dict) else {name: entry}
        )
    for name in _RETIRED:
        flat.pop(name, None)
    for name, text in flat.items():
        if not isinstance(text, str):
            raise ValueError(f"The prompt template `{name}` is {text!r:.60}: give it a text, or leave it out.")
    return flat


def completed(writes_code: bool, given: Mapping[str, Any] | None) -> Any:
    """The built-in templates of this kind of agent, with `given` laid over them."""
    templates: dict[str, Any] = {}
    for name, text in (dict(_native.default_templates(writes_code)) | flatten(given or {})).items():
        group, _, part = name.rpartition(".")
        (templates.setdefault(group, {}) if group else templates)[part] = text
    return templates


EMPTY_PROMPT_TEMPLATES: PromptTemplates = {
    "system_prompt": "",
    "planning": {"initial_plan": "", "update_plan_pre_messages": "", "update_plan_post_messages": ""},
    "managed_agent": {"task": "", "report": ""},
    "final_answer": {"pre_messages": "", "post_messages": ""},
}
