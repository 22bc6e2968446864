"""Printing for the commands."""

import sys
from typing import NoReturn

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def fail(message: object) -> NoReturn:
    click.echo(str(message), err=True)
    sys.exit(1)


def print_table(columns: list[str], rows: list[list[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for column in columns:
        table.add_column(_as_text(column), overflow="fold")
    for row in rows:
        table.add_row(*map(_as_text, row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def _as_text(cell: str) -> Text:
    """Returns a cell as plain text, with neither markup nor a terminal's escape codes."""
    return Text("".join(c if c.isprintable() or c == "\n" else "?" for c in cell))
