"""Finding the journal and Temporal, the same way for clients and workers."""

from __future__ import annotations

import os
from typing import Any

from temporalio.client import Client
from temporalio.envconfig import ClientConfig

from ..journal import Journal


def journal_url(journal: Journal | str | None) -> str:
    url = journal._location if isinstance(journal, Journal) else journal or os.environ.get("SMOLITH_JOURNAL", "")
    if not str(url).strip().lower().startswith(("postgresql://", "postgres://")):
        raise ValueError("A cluster keeps its journal in PostgreSQL: give a postgresql:// URL, or set SMOLITH_JOURNAL.")
    return url


async def connect(address: str | None, namespace: str | None) -> Client:
    """TLS and keys come from the variables and the file that Temporal's own tools read."""
    options: dict[str, Any] = dict(ClientConfig.load_client_connect_config())
    options["target_host"] = address or options.get("target_host") or "localhost:7233"
    options["namespace"] = namespace or options.get("namespace") or "default"
    try:
        return await Client.connect(**options)
    except RuntimeError as error:
        remedy = "start it, or set TEMPORAL_ADDRESS"
        raise ConnectionError(f"Temporal cannot be reached at {options['target_host']}: {remedy}.") from error
