"""An agent behind a native server."""
