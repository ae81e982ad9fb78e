import os

import pytest
from tool_peers import Site

# Gradio and LangChain read these on import.
os.environ.update(GRADIO_ANALYTICS_ENABLED="False", LANGSMITH_TRACING="false", HF_HUB_DISABLE_TELEMETRY="1")

SERVICES = ("duckduckgo", "bing", "brave", "exa", "serpapi", "serper", "wikipedia")


@pytest.fixture(autouse=True)
def site(monkeypatch):
    """A server on loopback. It stands in for every search service, so that no test can reach a real one."""
    with Site() as site:
        for service in SERVICES:
            monkeypatch.setenv(f"SMOLITH_{service.upper()}_ENDPOINT", f"{site.url}/{service}")
            monkeypatch.delenv(f"{service.upper()}_API_KEY", raising=False)
        monkeypatch.delenv("SMOLITH_ALLOW_HOSTS", raising=False)
        yield site
