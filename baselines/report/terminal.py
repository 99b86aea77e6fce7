"""Results on standard output."""

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:  # A file or a pipe has no width to wrap to.
        console.width = 160
    return console


def say(text: str) -> None:
    _console().print(text, soft_wrap=True)


def print_table(table: pd.DataFrame, title: str) -> None:
    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column in table.columns:
        shown.add_column(str(column), overflow="fold")
    for row in table.to_numpy().tolist():
        shown.add_row(*map(str, row))
    say(title)
    _console().print(shown)
