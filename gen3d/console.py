"""Progress and notes, all on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def note(text: str) -> None:
    """Tell the user something. The text is shown as it is."""
    stderr.print(text)


@contextmanager
def progress(title: str, total: float) -> Iterator[Callable[..., None]]:
    """A bar with the time left. Yields `update(done, detail="")`. Drawn only on a terminal."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
    )
    hidden = not stderr.is_terminal
    with Progress(*columns, console=stderr, transient=True, disable=hidden, refresh_per_second=2) as bar:
        task = bar.add_task(title, total=total, detail="")
        yield lambda done, detail="": bar.update(task, completed=done, detail=detail)
