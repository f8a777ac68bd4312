"""How the server's threads and waiting pages learn that something has happened."""

import uuid
from collections.abc import Callable
from threading import Condition


class Changes:
    def __init__(self) -> None:
        self._condition, self.count, self.is_over = Condition(), 0, False
        self.identity = uuid.uuid4().hex  # Counts start again with each server.

    def announce(self) -> None:
        with self._condition:
            self.count += 1
            self._condition.notify_all()

    def wait(self, is_ready: Callable[[], bool], seconds: float | None = None) -> bool:
        """False if the time ran out, or the server is stopping."""
        with self._condition:
            return self._condition.wait_for(lambda: self.is_over or is_ready(), seconds) and not self.is_over

    def end(self) -> None:
        self.is_over = True
        self.announce()
