"""The display of progress."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_STAGES_PER_PROGRESS_LINE = 200


@contextmanager
def progress_display() -> Iterator[Callable[[int, int, str], None]]:
    """A bar on a terminal, and an occasional line elsewhere."""
    if not sys.stderr.isatty():

        def print_line(done: int, total: int, label: str) -> None:
            if done and not done % _STAGES_PER_PROGRESS_LINE:
                print(f"streamhal: {done} of {total} stages done", file=sys.stderr)

        yield print_line
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        # A search may end long before its last stage, so the bar only shows that it is at work.
        task = bar.add_task("reading the input", total=None)
        yield lambda done, total, label: bar.update(
            task, description=f"stage {done + 1} of at most {total}: {label}" if done < total else label
        )
