"""Pacing and retries for models and tools that users write in Python. Built-in models do both natively."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from logging import Logger

_turns = threading.Lock()


class RateLimiter:
    """Spaces calls evenly, across threads. `None` sets no limit."""

    def __init__(self, requests_per_minute: float | None = None) -> None:
        self._interval = 60 / requests_per_minute if requests_per_minute else 0.0
        self._next_turn = 0.0

    def throttle(self) -> None:
        """Waits for the next turn."""
        with _turns:
            now = time.monotonic()
            turn = max(now, self._next_turn)
            self._next_turn = turn + self._interval
        time.sleep(turn - now)


class Retrying:
    """Calls a function again, ever more slowly, while `retry_predicate` accepts its exception."""

    def __init__(
        self,
        max_attempts: int = 1,
        wait_seconds: float = 0.0,
        exponential_base: float = 2.0,
        jitter: bool = True,
        retry_predicate: Callable[[BaseException], bool] | None = None,
        reraise: bool = False,
        before_sleep_logger: tuple[Logger, int] | None = None,
        after_logger: tuple[Logger, int] | None = None,
    ) -> None:
        self.max_attempts = max_attempts
        self.wait_seconds = wait_seconds
        self.exponential_base = exponential_base
        self.jitter = jitter
        self.retry_predicate = retry_predicate
        self.reraise = reraise
        self.before_sleep_logger = before_sleep_logger
        self.after_logger = after_logger

    def __call__(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        import random

        for attempt in range(1, self.max_attempts):
            try:
                return fn(*args, **kwargs)
            except Exception as error:
                if not (self.retry_predicate and self.retry_predicate(error)):
                    raise
                delay = self.wait_seconds * self.exponential_base ** (attempt - 1)
                delay *= 1 + self.jitter * random.random()
                if self.after_logger:
                    self.after_logger[0].log(self.after_logger[1], "Attempt %d failed: %s", attempt, error)
                if self.before_sleep_logger:
                    self.before_sleep_logger[0].log(self.before_sleep_logger[1], "Retrying in %.1f s", delay)
                time.sleep(delay)
        return fn(*args, **kwargs)
