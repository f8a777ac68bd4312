"""Running the parts of a fit or a prediction side by side, with progress and cancelling."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

_MAX_WORKERS = 8  # Each holds its own activations.
_REPORT_SECONDS = 0.1


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def _worker_count() -> int:
    return min(torch.get_num_threads(), _MAX_WORKERS)


def _work_alone() -> None:
    """OpenMP's limit belongs to the calling thread, whereas `torch.set_num_threads` would change the process."""
    torch.get_num_threads()  # Torch sets up each new thread once, which would undo the limit.
    _openmp().limit(limits=1)


class Workers:
    """The parts are too small to keep several threads busy, so each gets one. Results then depend on no thread count.

    `progress` is called from the caller's thread. If it raises, the work stops at its next `advance`.
    """

    def __init__(self, progress: Callable[[float], None] | None = None) -> None:
        self.progress = progress or (lambda _: None)
        self.done, self.goal, self.is_over = 0.0, 0.0, threading.Event()

    def advance(self, share: float) -> None:
        """For long parts: note that this share of the whole fit is done."""
        if self.is_over.is_set():
            raise CancelledError
        self.done += share

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item], share: float = 0
    ) -> list[Result]:
        """`share` is the part of the whole fit that these items make up."""
        start, self.goal = self.goal, self.goal + share
        with ThreadPoolExecutor(_worker_count(), initializer=_work_alone) as pool:
            futures = [pool.submit(function, item) for item in items]
            try:
                while True:
                    finished, pending = wait(futures, _REPORT_SECONDS, FIRST_EXCEPTION)
                    for future in finished:
                        future.result()
                    self.done = max(self.done, start + share * (1 - len(pending) / max(len(futures), 1)))
                    self.progress(min(self.done, self.goal, 1))
                    if not pending:
                        return [future.result() for future in futures]
            except BaseException:  # Ctrl-C too, which reaches only this thread.
                self.is_over.set()
                pool.shutdown(cancel_futures=True)
                raise


def side_by_side[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Items that would leave half of the workers idle take turns instead, each with all of torch's threads."""
    return Workers().map(function, items) if 1 < _worker_count() < 2 * len(items) else [*map(function, items)]
