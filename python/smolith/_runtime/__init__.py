"""One run: its state, and the serving of Rust's requests. Start reading at `run.py`."""
