"""Tools that search the web. Each takes `endpoint`, a URL to ask in place of the engine's own."""

from __future__ import annotations

import json
import os
from typing import Any

from .. import _native
from .._bridge import jobs
from ._native_tool import NativeTool, exception_of


def _searcher(engine: str, rate_limit: float | None = None, **settings: Any) -> _native.Search:
    return _native.Search({"engine": engine, "interval": 1 / rate_limit if rate_limit else 0, **settings})


def _ask(searcher: _native.Search, query: str) -> str:
    reply, failure = jobs.wait(searcher.ask(query, None))
    if failure is not None:
        raise exception_of(*failure)
    return str(reply)


class _SearchTool(NativeTool):
    name = "web_search"

    def __init__(self, engine: str, rate_limit: float | None = 1.0, **settings: Any) -> None:
        self._search = _searcher(engine, rate_limit, **settings)
        super().__init__(self._search.tool())
        self.rate_limit = rate_limit

    @staticmethod
    def _example() -> _native.NativeTool:
        return _searcher("duckduckgo").tool()


class WebSearchTool(_SearchTool):
    """Searches with `"duckduckgo"` or `"bing"`, which need no key, or `"brave"`, `"exa"`, `"serpapi"` or `"serper"`."""

    inputs = {"query": {"type": "string", "description": "The words to search for."}}
    _forward_is_native = False

    def __init__(
        self,
        max_results: int = 10,
        engine: str = "duckduckgo",
        *,
        rate_limit: float | None = 1.0,
        endpoint: str | None = None,
    ) -> None:
        super().__init__(engine, rate_limit, max_results=max_results, endpoint=endpoint)
        self.max_results = max_results
        self.engine = engine
        self._searchers = {engine: self._search}

    def forward(self, query: str) -> str:
        return self.parse_results(self.search(query))

    def search(self, query: str) -> list[dict[str, str]]:
        """The results, each with a `title`, a `link` and a `description`."""
        method = getattr(self, f"search_{self.engine}", None)
        return method(query) if method else self._hits(self.engine, query)

    def search_duckduckgo(self, query: str) -> list[dict[str, str]]:
        """What `search` gives with this engine."""
        return self._hits("duckduckgo", query)

    def search_bing(self, query: str) -> list[dict[str, str]]:
        """What `search` gives with this engine."""
        return self._hits("bing", query)

    def search_exa(self, query: str) -> list[dict[str, str]]:
        """What `search` gives with this engine."""
        return self._hits("exa", query)

    def _hits(self, engine: str, query: str) -> list[dict[str, str]]:
        if engine not in self._searchers:
            self._searchers[engine] = _searcher(engine, self.rate_limit, max_results=self.max_results)
        return self._searchers[engine].hits(_ask(self._searchers[engine], query))

    def parse_results(self, results: list[dict[str, str]]) -> str:
        """The results as Markdown."""
        return _native.Search.render(results)


class DuckDuckGoSearchTool(_SearchTool):
    """Searches with DuckDuckGo, at most `rate_limit` times a second. `timeout` is the only other keyword."""

    def __init__(
        self, max_results: int = 10, rate_limit: float | None = 1.0, *, endpoint: str | None = None, **kwargs: Any
    ) -> None:
        if unknown := sorted(kwargs.keys() - {"timeout"}):
            raise TypeError(f"DuckDuckGoSearchTool has no options {unknown}. To use a proxy, set HTTPS_PROXY.")
        super().__init__("duckduckgo", rate_limit, max_results=max_results, endpoint=endpoint, **kwargs)
        self.max_results = max_results

    def forward(self, query: str) -> str:
        return str(self._call_native(query=query))


class GoogleSearchTool(_SearchTool):
    """Searches Google through `"serpapi"`, with `SERPAPI_API_KEY`, or `"serper"`, with `SERPER_API_KEY`."""

    def __init__(self, provider: str = "serpapi", *, endpoint: str | None = None) -> None:
        if provider not in ("serpapi", "serper"):
            raise ValueError(f"`provider` must be 'serpapi' or 'serper', not {provider!r}.")
        super().__init__(provider, None, endpoint=endpoint)
        self.provider = provider

    @staticmethod
    def _example() -> _native.NativeTool:
        return _searcher("serpapi", api_key="unused").tool()

    def forward(self, query: str, filter_year: int | None = None) -> str:
        return str(self._call_native(query=query, filter_year=filter_year))


class ApiWebSearchTool(_SearchTool):
    """Searches with Brave. For another JSON API, give its `endpoint` and override `extract_results`.

    Args:
        endpoint: The URL to ask. The query is its parameter `q`.
        api_key: The key, sent as `X-Subscription-Token` unless `headers` is given.
        api_key_name: The environment variable that holds the key, `BRAVE_API_KEY` by default.
        headers: The headers of each request.
        params: More parameters of each request.
        rate_limit: The most requests in a second, or None for no limit.
    """

    _forward_is_native = False

    def __init__(
        self,
        endpoint: str = "",
        api_key: str = "",
        api_key_name: str = "",
        headers: dict[str, Any] | None = None,
        params: dict[str, Any] | None = None,
        rate_limit: float | None = 1.0,
    ) -> None:
        self.api_key_name = api_key_name or "BRAVE_API_KEY"
        key = "" if headers else api_key or os.environ.get(self.api_key_name, "")
        if not (key or headers or endpoint):
            raise ValueError(f"Searching with Brave needs an API key: pass `api_key`, or set {self.api_key_name}.")
        self.endpoint = endpoint
        self.params = params or {"count": 10}
        super().__init__(
            "brave",
            rate_limit,
            endpoint=endpoint or None,
            api_key=key,
            max_results=int(self.params.get("count", 20)),
            headers={name: str(value) for name, value in (headers or {}).items()},
            params={name: str(value) for name, value in self.params.items()},
        )

    def forward(self, query: str) -> str:
        return self.format_markdown(self.extract_results(json.loads(_ask(self._search, query))))

    def extract_results(self, data: dict[str, Any]) -> list[dict[str, str]]:
        """The results in a reply, each with a `title`, a `url` and a `description`."""
        hits = self._search.hits(json.dumps(data))
        return [{"title": hit["title"], "url": hit["link"], "description": hit["description"]} for hit in hits]

    def format_markdown(self, results: list[dict[str, str]]) -> str:
        """The results as Markdown."""
        return _native.Search.render(results)
