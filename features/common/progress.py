"""Messages and progress bars. They go to standard error, and leave standard output to results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TextColumn, TimeRemainingColumn
from rich.text import Text

# Without markup, so that a user's `[text]` is printed as it is.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Rate(ProgressColumn):
    def render(self, task: Task) -> Text:
        speed = task.finished_speed or task.speed or 0
        return Text(f"{task.completed:,.0f}/{task.total or 0:,.0f}, {speed:.1f} {task.fields['unit']}/s")


@contextmanager
def progress_bar(description: str, total: float | None, unit: str) -> Iterator[Callable[[float], None]]:
    """Yields the function that advances the bar."""
    label, left = TextColumn("{task.description}", markup=False), TimeRemainingColumn(elapsed_when_finished=True)
    with Progress(label, BarColumn(), _Rate(), left, console=console, refresh_per_second=2) as bar:
        task = bar.add_task(description, total=total, unit=unit)
        yield lambda amount: bar.advance(task, amount)
