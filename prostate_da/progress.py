"""Progress on standard error: a bar in a terminal, one line a step in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock

_step_shown = Lock()


@contextmanager
def progress(description: str | None, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Show a step while the block runs. Call what it yields as each of `total` items finishes."""
    if description is None or not _step_shown.acquire(blocking=False):  # Part of a larger step.
        yield lambda: None
        return
    try:
        with _shown(description, total) as advance:
            yield advance
    finally:
        _step_shown.release()


@contextmanager
def _shown(description: str, total: int | None) -> Iterator[Callable[[], None]]:
    if not (sys.stderr and sys.stderr.isatty()):  # A windowed program has none.
        print(f"{description} ({total})" if total else description, file=sys.stderr, flush=True)
        yield lambda: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    label = TextColumn("{task.description:<34}", markup=False)
    columns = label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True)) as display:
        task = display.add_task(description, total=total)
        yield lambda: display.advance(task)
        display.update(task, total=total or 1, completed=total or 1)
