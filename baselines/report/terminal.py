"""Results on standard output."""

import sys

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:  # A file or a pipe has no width to wrap to.
        console.width = 160
    return console


def _printable(value: object) -> str:
    """Redirected output on Windows has a legacy encoding, which lacks the minus sign and most alphabets."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return str(value).replace("−", "-").encode(encoding, "backslashreplace").decode(encoding)


def say(text: str) -> None:
    _console().print(_printable(text), soft_wrap=True)


def print_table(table: pd.DataFrame, title: str) -> None:
    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column in table.columns:
        shown.add_column(_printable(column), overflow="fold")
    for row in table.to_numpy().tolist():
        shown.add_row(*map(_printable, row))
    say(title)
    _console().print(shown)
