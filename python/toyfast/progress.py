"""How long jobs tell their caller how far they are. Only the command line draws it."""

from collections.abc import Callable

# Called with the stage's name, the units done and the units in all.
Progress = Callable[[str, int, int], None]


def silent(stage: str, done: int, total: int) -> None:
    """The default Progress: reports nothing."""
