"""Messages and progress bars. They go to standard error, and leave standard output to results.

A notebook shows standard error as a warning, so there they go to standard output."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TextColumn, TimeRemainingColumn
from rich.text import Text

IN_NOTEBOOK = Console().is_jupyter
REFRESHES_PER_SECOND = 2

if IN_NOTEBOOK:
    # tqdm says this when the library that fetches weights imports it, and then draws its bars as text.
    warnings.filterwarnings("ignore", "IProgress not found")

# Without markup, so that a user's `[text]` is printed as it is.
console = Console(
    stderr=not IN_NOTEBOOK, force_jupyter=False, markup=False, highlight=False, emoji=False, soft_wrap=True
)


class _Rate(ProgressColumn):
    def render(self, task: Task) -> Text:
        speed = task.finished_speed or task.speed or task.completed / (task.elapsed or 1)
        return Text(f"{task.completed:,.0f}/{task.total or 0:,.0f}, {speed:.1f} {task.fields['unit']}/s")


@contextmanager
def progress_bar(description: str, total: float | None, unit: str) -> Iterator[Callable[[float], None]]:
    """Yields the function that advances the bar."""
    label, left = TextColumn("{task.description}", markup=False), TimeRemainingColumn(elapsed_when_finished=True)
    bar = Progress(label, BarColumn(), _Rate(), left, console=console, refresh_per_second=REFRESHES_PER_SECOND)
    task = bar.add_task(description, total=total, unit=unit)
    if not IN_NOTEBOOK:
        with bar:
            yield lambda amount: bar.advance(task, amount)
        return

    # Rich's own live display needs ipywidgets there, and a saved notebook would not keep it.
    from IPython.display import display

    output, drawn = display(bar.make_tasks_table(bar.tasks), display_id=True), time.monotonic()

    def advance(amount: float) -> None:
        nonlocal drawn
        bar.advance(task, amount)
        if time.monotonic() - drawn > 1 / REFRESHES_PER_SECOND:
            output.update(bar.make_tasks_table(bar.tasks))
            drawn = time.monotonic()

    yield advance
    output.update(bar.make_tasks_table(bar.tasks))
