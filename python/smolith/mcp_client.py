"""Tools from Model Context Protocol servers."""

from .tools._mcp import MCPClient

__all__ = ["MCPClient"]
