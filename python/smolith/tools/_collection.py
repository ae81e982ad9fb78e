"""Tools that are loaded together, and one loaded by name."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .._imports import load
from ._mcp import MCPClient
from ._tool import Tool


class ToolCollection:
    """A list of tools, in `tools`. As a context manager, it closes the servers behind them at the end."""

    def __init__(self, tools: list[Tool]) -> None:
        self.tools = tools
        self._client: MCPClient | None = None

    @classmethod
    def from_hub(
        cls, collection_slug: str, token: str | None = None, trust_remote_code: bool = False
    ) -> ToolCollection:
        """The tool of each Space in a Hub collection. Unless they are trusted, they run in the sandbox."""
        spaces = load("_sharing.hub").spaces_in(collection_slug, token)
        return cls([Tool.from_hub(space, token, trust_remote_code) for space in spaces])

    @classmethod
    def from_mcp(
        cls, server_parameters: Any, trust_remote_code: bool = False, structured_output: bool | None = None
    ) -> ToolCollection:
        """The tools of MCP servers, given as for `MCPClient`. Without `with`, they last until the program ends.

        A server's command runs unconfined, whatever `trust_remote_code` says: naming it is trusting it.
        """
        client = MCPClient(server_parameters, structured_output=structured_output)
        collection = cls(client.get_tools())
        collection._client = client
        return collection

    def __iter__(self) -> Iterator[Tool]:
        return iter(self.tools)

    def __enter__(self) -> ToolCollection:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._client is not None:
            self._client.disconnect()


def load_tool(
    repo_id: str,
    model_repo_id: str | None = None,
    token: str | None = None,
    trust_remote_code: bool = False,
    **kwargs: Any,
) -> Tool:
    """As `Tool.from_hub`. `model_repo_id` becomes the tool's `model` argument."""
    model: dict[str, Any] = {} if model_repo_id is None else {"model": model_repo_id}
    return Tool.from_hub(repo_id, token, trust_remote_code, **model, **kwargs)
