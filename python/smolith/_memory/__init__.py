"""Messages and steps, and their exchange with Rust."""
