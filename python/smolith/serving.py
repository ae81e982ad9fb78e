"""An agent as a web page and an HTTP API, or as an MCP server."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from . import _native
from ._serving import server

if TYPE_CHECKING:
    from ._agents.base import MultiStepAgent

__all__ = ["serve", "serve_mcp"]


def serve(
    agent: MultiStepAgent,
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    token: str | None = None,
    allowed_hosts: Iterable[str] = (),
    max_runs: int = 8,
    journal: str | os.PathLike[str] | None = None,
) -> None:
    """Offers the agent as `smolith serve` does, until Ctrl-C. It prints the address, with the token in it.

    Args:
        port: 0 picks a free one. The default is 7654, or a free one if that is taken.
        token: What clients must present. The default is `$SMOLITH_TOKEN`, or a new random one.
        allowed_hosts: Names by which clients reach the server, such as a proxy's.
        max_runs: How many runs may work at once.
        journal: Where runs are recorded. The default is the agent's journal, or else the command's.
    """
    _start(agent, False, True, allowed_hosts, host=host, port=port, token=token, max_runs=max_runs, journal=journal)


def serve_mcp(
    agent: MultiStepAgent,
    *,
    http: bool = False,
    host: str = "127.0.0.1",
    port: int | None = None,
    token: str | None = None,
    allowed_hosts: Iterable[str] = (),
    max_runs: int = 8,
    journal: str | os.PathLike[str] | None = None,
) -> None:
    """Offers the agent and its sandbox as `smolith mcp` does: over stdio, or with `http` or a `port` over HTTP.

    Over stdio, whatever the program prints goes to stderr from here on. The other arguments are those of `serve`.
    """
    _start(agent, True, http, allowed_hosts, host=host, port=port, token=token, max_runs=max_runs, journal=journal)


def _start(agent: MultiStepAgent, mcp: bool, http: bool, hosts: Iterable[str], **options: object) -> None:
    # As text, since a port often comes from the environment.
    given = {name: None if value is None else str(value) for name, value in options.items()}
    names = [hosts] if isinstance(hosts, str) else list(hosts)
    hosting = _native.Hosting.from_arguments({"mcp": mcp, "http": bool(http), "allowed_hosts": names, **given})
    server.host(agent, hosting, server.claim_stdout(hosting))
