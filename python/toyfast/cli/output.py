"""Tables for people, JSON for programs, and progress bars. Users' and models' text stays text."""

import json
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import click

from toyfast.progress import Progress
from toyfast.report import printable

if TYPE_CHECKING:
    import rich.progress

_QUIET_SECONDS = 1.0
_MOST_FITTED_CELLS = 3000  # rich takes 0.06 ms to fit each to the terminal
_WIDEST_COLUMN = 240
_GAP = "   "


def print_line(text: str = "") -> None:
    click.echo(printable(text))


def print_json(value: object) -> None:
    """Print `value`, with any dataclass in it as an object."""
    json.dump(value, sys.stdout, indent=2, allow_nan=False, default=_as_object)
    click.echo()


def _as_object(instance: Any) -> dict[str, object]:
    return {field.name: getattr(instance, field.name) for field in fields(instance)}


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = [tuple(printable(str(cell)) for cell in row) for row in (headers, *rows)]
    # A pipe has no width to fit, and a folded cell would be hard for the next program to read.
    if sys.stdout.isatty() and len(table) * len(headers) <= _MOST_FITTED_CELLS:
        _print_fitted(table)
    else:
        _print_padded(table)


def _print_fitted(table: list[tuple[str, ...]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    fitted = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in table[0]:
        fitted.add_column(Text(header), overflow="fold")
    for row in table[1:]:
        fitted.add_row(*map(Text, row))
    Console().print(fitted)


def _print_padded(table: list[tuple[str, ...]]) -> None:
    """Each line of a cell stays in its column. A very long one sticks out, rather than widen every row."""
    from rich.cells import cell_len

    widths = [
        min(max(cell_len(line) for cell in column for line in _lines(cell)), _WIDEST_COLUMN)
        for column in zip(*table, strict=True)
    ]
    for index, row in enumerate(table):
        for lines in zip_longest(*map(_lines, row), fillvalue=""):
            padded = [
                line + " " * (width - cell_len(line)) for line, width in zip(lines, widths, strict=True)
            ]
            print(_GAP.join(padded).rstrip(" "))
        if index == 0:
            print("─" * (sum(widths) + len(_GAP) * (len(widths) - 1)))
    sys.stdout.flush()


def _lines(cell: str) -> list[str]:
    return cell.expandtabs().split("\n")


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A Progress that draws a bar with the time left on stderr, once the work has taken a second."""
    started = time.monotonic()
    bar: rich.progress.Progress | None = None
    current = None

    def report(stage: str, done: int, total: int) -> None:
        nonlocal bar, current
        if time.monotonic() - started < _QUIET_SECONDS:
            return
        if bar is None:
            bar = stack.enter_context(_new_bar())
        if stage != current:
            current = stage
            for task in bar.task_ids:
                bar.remove_task(task)
            bar.add_task(printable(stage), completed=done, total=total)
            if not bar.console.is_terminal:
                click.echo(printable(stage), err=True)
        bar.update(bar.task_ids[0], completed=done, total=total)

    with ExitStack() as stack:
        yield report


def _new_bar() -> "rich.progress.Progress":
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
