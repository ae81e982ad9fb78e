"""What runs an agent's code."""
