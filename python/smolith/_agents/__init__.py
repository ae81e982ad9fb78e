"""The agent classes, and what subclasses may override."""
