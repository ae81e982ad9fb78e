"""An MCP server on the official SDK, which speaks the current protocol. With `http`, it prints its port."""

import socket
import sys
from typing import Annotated

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

server = MCPServer("harbour")


class Ship(BaseModel):
    name: str
    tonnes: int


@server.tool()
def add(a: int, b: int = 10) -> int:
    """Adds two numbers."""
    return a + b


@server.tool()
def load(ship: Ship, extra: int | None = 1) -> Ship:
    """Loads a ship."""
    return Ship(name=ship.name, tonnes=ship.tonnes + (extra or 0))


@server.tool()
def berth(port: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Port"})]) -> str:
    """Takes an argument that must also travel as a header."""
    return f"berthed at {port}"


@server.tool()
def protocol(context: Context) -> str:
    """Names the protocol's version."""
    return context.request_context.protocol_version


@server.tool()
def sink() -> str:
    """Fails."""
    raise ToolError("the hull leaks")


if sys.argv[1:] == ["http"]:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
else:
    server.run()
