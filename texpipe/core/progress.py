"""Progress bars, on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

_current: ContextVar[Progress | None] = ContextVar("progress", default=None)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Within another one, its tasks appear below that one's."""
    if (outer := _current.get()) is not None:
        earlier = set(outer.task_ids)
        yield outer
        for task in set(outer.task_ids) - earlier:
            outer.remove_task(task)
        return
    console = Console(stderr=True)
    columns = TextColumn("{task.description:16}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        token = _current.set(bar)
        try:
            yield bar
        finally:
            _current.reset(token)
