"""Tables for people, JSON for programs, and progress bars. Users' and models' text stays text."""

import json
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import click

from toyfast.progress import Progress

if TYPE_CHECKING:
    import rich.progress

# Control characters other than tab and line feed, and those that reorder text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_QUIET_SECONDS = 1.0


def printable(text: str) -> str:
    """`text` with the characters that a terminal would obey written as escapes."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def print_line(text: str = "") -> None:
    click.echo(printable(text))


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        table.add_column(Text(printable(header)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    # A pipe has no width to fit, and a folded cell would be hard for the next program to read.
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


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
