"""Tools from Model Context Protocol servers."""

from __future__ import annotations

import atexit
import datetime
import os
import weakref
from collections.abc import Mapping
from types import TracebackType
from typing import Any

from .. import _native
from ._native_tool import NativeTool
from ._tool import Tool

_ADAPTER_OPTIONS = {"connect_timeout": "connect_timeout", "client_session_timeout_seconds": "timeout"}
_clients: weakref.WeakSet[MCPClient] = weakref.WeakSet()


class MCPClient:
    """Connects to MCP servers at once. `with` gives their tools, and disconnects at its end.

    Args:
        server_parameters: A server, a list of servers, or `{"mcpServers": {name: server}}`. A server is
            `{"command": ..., "args": [...], "env": {...}}`, `{"url": ..., "headers": {...}}`, or the
            `StdioServerParameters` of the `mcp` package.
        adapter_kwargs: `connect_timeout`, and `client_session_timeout_seconds` for each call.
        structured_output: By default a structured result arrives as a Python value, out of the one-field wrapper
            that servers put around numbers, texts and lists. True keeps the wrapper and also parses text that
            is JSON. False gives the text.
    """

    def __init__(
        self,
        server_parameters: Any,
        adapter_kwargs: dict[str, Any] | None = None,
        structured_output: bool | None = None,
    ) -> None:
        adapter_kwargs = adapter_kwargs or {}
        if unknown := sorted(adapter_kwargs.keys() - _ADAPTER_OPTIONS.keys()):
            raise TypeError(f"`adapter_kwargs` takes {sorted(_ADAPTER_OPTIONS)}, not {unknown}.")
        options = {_ADAPTER_OPTIONS[name]: value for name, value in adapter_kwargs.items()}
        self._config = _config_of(server_parameters, {"structured_output": structured_output, **options})
        self._client: _native.McpClient | None = None
        self._tools: list[Tool] = []
        self.connect()

    def connect(self) -> None:
        """Connects, unless it is connected."""
        if self._client is None:
            self._client, self._process = _native.McpClient(self._config), os.getpid()
            self._tools = [_McpTool(handle, self) for handle in self._client.tools()]
            _clients.add(self)

    def disconnect(
        self,
        exc_type: type[BaseException] | None = None,
        exc_value: BaseException | None = None,
        exc_traceback: TracebackType | None = None,
    ) -> None:
        """Ends the connections, and waits for the programs that were started for them to exit."""
        client, self._client = self._client, None
        # A forked child must leave its parent's servers running.
        if client is not None and self._process == os.getpid():
            client.close()

    def get_tools(self) -> list[Tool]:
        """The tools of every server."""
        if self._client is None:
            raise ValueError("The MCP client is disconnected: call `connect()` first.")
        return self._tools

    def __enter__(self) -> list[Tool]:
        self.connect()
        return self._tools

    def __exit__(
        self,
        exc_type: type[BaseException] | None,
        exc_value: BaseException | None,
        exc_traceback: TracebackType | None,
    ) -> None:
        self.disconnect()


class _McpTool(NativeTool):
    _why_unsavable = "it belongs to a running MCP server"

    def __init__(self, handle: _native.NativeTool, client: MCPClient) -> None:
        super().__init__(handle)
        # A program may keep only the tools.
        self._client = client


def _config_of(servers: Any, options: dict[str, Any]) -> Any:
    """The JSON for Rust, with `options` added to each server."""
    if isinstance(servers, list | tuple):
        return [_config_of(server, options) for server in servers]
    if hasattr(servers, "command"):
        servers = vars(servers)
    if not isinstance(servers, Mapping):
        raise TypeError(f"An MCP server is a dict with a 'command' or a 'url', not {type(servers).__name__}.")
    if "mcpServers" in servers:
        return {"mcpServers": {name: _config_of(server, options) for name, server in servers["mcpServers"].items()}}
    # To the `mcp` package, `timeout` bounds connecting, and this one bounds the wait for a result.
    if "sse_read_timeout" in servers:
        servers = {**servers, "timeout": servers["sse_read_timeout"]}
    return _plain({**options, **servers})


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


@atexit.register
def _disconnect_all() -> None:
    for client in list(_clients):
        client.disconnect()
