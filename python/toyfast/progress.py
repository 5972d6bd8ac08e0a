"""How long jobs tell their caller how far they are. Only the command line draws it."""

from collections.abc import Callable

# Called with the stage's name, the units done and the units in all.
Progress = Callable[[str, int, int], None]


def silent(stage: str, done: int, total: int) -> None:
    """The default Progress: reports nothing."""


def part_of(progress: Progress, before: int, total: int) -> Progress:
    """The Progress for one part of a job of `total` units, which starts after `before` of them."""
    if progress is silent:
        return silent
    return lambda stage, done, _: progress(stage, before + done, total)
