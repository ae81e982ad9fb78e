"""Tools that read pages."""

from __future__ import annotations

from collections.abc import Iterable

from .. import _native
from ._native_tool import NativeTool


class VisitWebpageTool(NativeTool):
    """Reads HTML as Markdown, and PDF, JSON and plain files as text.

    Args:
        max_output_length: How many characters of a page one call returns. The model can read on from an offset.
        allow_hosts: Loopback or private hosts that it may visit, each as `host` or `host:port`. `"*"` allows all.
        timeout: The seconds that a visit may take, 30 by default.
        max_bytes: The largest download, 32 MiB by default.
    """

    name = "visit_webpage"

    def __init__(
        self,
        max_output_length: int = 40000,
        *,
        allow_hosts: Iterable[str] = (),
        timeout: float | None = None,
        max_bytes: int | None = None,
    ) -> None:
        hosts = [allow_hosts] if isinstance(allow_hosts, str) else list(allow_hosts)
        super().__init__(_native.visit_webpage(max_output_length, hosts, timeout, max_bytes))
        self.max_output_length = max_output_length
        self._hide_what_forward_lacks()

    @staticmethod
    def _example() -> _native.NativeTool:
        return _native.visit_webpage(40000, [], None, None)

    def forward(self, url: str, offset: int = 0) -> str:
        return str(self._call_native(url=url, offset=offset))

    def _hide_what_forward_lacks(self) -> None:
        """A subclass written for smolagents takes no offset."""
        import inspect

        if not inspect.signature(self.forward).parameters.keys() & {"offset", "kwargs"}:
            self.inputs = {name: schema for name, schema in self.inputs.items() if name != "offset"}


class WikipediaSearchTool(NativeTool):
    """Finds a Wikipedia article by its title or, failing that, by its words.

    Args:
        user_agent: Wikimedia asks for `name/version (contact)`, and may block programs that give no contact.
        language: The edition to read.
        content_type: `"text"` for the whole article, or `"summary"` for its introduction.
        extract_format: `"WIKI"` for plain text, or `"HTML"`.
        endpoint: The `api.php` of another MediaWiki site.
    """

    name = "wikipedia_search"

    def __init__(
        self,
        user_agent: str | None = None,
        language: str = "en",
        content_type: str = "text",
        extract_format: str = "WIKI",
        *,
        endpoint: str | None = None,
    ) -> None:
        if user_agent == "":
            raise ValueError("`user_agent` is empty: name your program and a way to reach you.")
        if content_type not in ("text", "summary"):
            raise ValueError(f"`content_type` must be 'text' or 'summary', not {content_type!r}.")
        if extract_format not in ("WIKI", "HTML"):
            raise ValueError(f"`extract_format` must be 'WIKI' or 'HTML', not {extract_format!r}.")
        is_summary, is_html = content_type == "summary", extract_format == "HTML"
        super().__init__(_native.wikipedia(user_agent, language, is_summary, is_html, endpoint))
        self.user_agent = user_agent
        self.language = language
        self.content_type = content_type
        self.extract_format = extract_format

    @staticmethod
    def _example() -> _native.NativeTool:
        return _native.wikipedia(None, "en", False, False, None)

    def forward(self, query: str) -> str:
        return str(self._call_native(query=query))
