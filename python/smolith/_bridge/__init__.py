"""The way to Rust: its jobs, their requests and news, values, and the threads and loops that serve them."""
