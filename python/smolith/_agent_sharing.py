"""Saving, loading and sharing agents."""


class AgentSharing:
    """The methods of `MultiStepAgent` that move it between programs."""
