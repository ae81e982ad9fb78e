"""The keyword arguments of providers' SDKs as the native model's options."""

from __future__ import annotations

from typing import Any

from ._completions import REMOVE_PARAMETER

Options = dict[str, Any]

# The keywords that SDKs keep out of the request's body, and the native option that each becomes.
_OPTION_OF = {
    "api_base": "api_base",
    "api_key": "api_key",
    "api_version": "api_version",
    "base_url": "api_base",
    "default_headers": "headers",
    "default_query": "query",
    "extra_body": "body",
    "extra_headers": "headers",
    "extra_query": "query",
    "headers": "headers",
    "max_retries": "retries",
    "num_retries": "retries",
    "request_timeout": "timeout",
    "retry_delay": "retry_delay",
    "timeout": "timeout",
}
_HEADER_OF = {"organization": "OpenAI-Organization", "project": "OpenAI-Project", "bill_to": "X-HF-Bill-To"}
#: The keywords of an SDK's client that the native one honours.
CLIENT_KEYWORDS = frozenset(_OPTION_OF) | frozenset(_HEADER_OF)


def native_options(model: str, *keywords: dict[str, Any]) -> Options:
    """Sorts keyword arguments into the native model's options. What no SDK keeps for itself goes in the body."""
    options: Options = {"model": model, "headers": {}, "query": {}, "body": {}}
    for name, value in (item for each in keywords for item in each.items()):
        option = _OPTION_OF.get(name)
        if name == "response_format" and hasattr(value, "model_json_schema"):
            value = {"type": "json_schema", "json_schema": {"name": "reply", "schema": value.model_json_schema()}}
        if name not in CLIENT_KEYWORDS:
            options["body"][name] = None if value is REMOVE_PARAMETER else value
        elif value is None or value is REMOVE_PARAMETER:
            continue
        elif option is None:
            options["headers"][_HEADER_OF[name]] = value
        elif option == "body":
            options[option].update(value)
        elif option in ("headers", "query"):
            options[option].update({key: str(text) for key, text in dict(value).items() if text is not None})
        elif option == "timeout":
            # httpx's Timeout has one limit for each phase.
            options[option] = getattr(value, "read", value)
        else:
            options[option] = str(value) if option == "api_base" else value
    return options
