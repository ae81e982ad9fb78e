"""Runs on many machines, which survive the loss of one. `smolith worker` serves them, and a `Cluster` submits them."""

from .._imports import require

require("temporalio", "temporal")

from ._cluster import Cluster  # noqa: E402
from ._handle import ClusterRun  # noqa: E402

__all__ = ["Cluster", "ClusterRun"]
