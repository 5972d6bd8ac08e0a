from pathlib import Path

import click

from toyfast import interpret
from toyfast.cli.options import json_option, optional_task_option, refuse_unused, seed_option
from toyfast.cli.output import print_json, print_table, progress_bar
from toyfast.cli.sources import (
    as_prompt,
    chat_option,
    open_lm,
    shown,
    study_text,
    texts_option,
)

MAX_TOP = 1000


@click.command()
@click.argument("model")
@click.argument("text", required=False)
@click.option(
    "--against", metavar="MODEL", help="Compare activations with this checkpoint's, layer by layer."
)
@optional_task_option
@texts_option
@click.option("--position", type=int, default=-1, help="The token to show, from 0; -1 is the last.")
@click.option("--top", type=click.IntRange(1, MAX_TOP), default=5, help="Predictions to show for each layer.")
@chat_option
@seed_option
@json_option
def lens(
    model: str,
    text: str | None,
    against: str | None,
    task_folder: Path | None,
    texts_file: Path | None,
    position: int,
    top: int,
    chat: bool,
    seed: int,
    as_json: bool,
) -> None:
    """Show what each layer of MODEL predicts after TEXT, or where it parts from another checkpoint.

    MODEL is a folder, a hub id, or the name of one of the task's checkpoints.
    """
    if text is not None and texts_file is not None:
        raise click.UsageError("Give TEXT or --texts FILE, not both.")
    if against is None:
        if text is None:
            raise click.UsageError("Give TEXT, or --against another checkpoint.")
        (reading,) = interpret.logit_lens(open_lm(model, task_folder), as_prompt(text, chat), top, [position])
        _print_reading(reading, as_json)
        return

    refuse_unused("with --against", "position", "top")
    if text is None:
        refuse_unused("without TEXT", "chat")
    lms = [open_lm(model, task_folder), open_lm(against, task_folder)]
    sequences = study_text(lms, texts_file, task_folder, seed) if text is None else [as_prompt(text, chat)]
    with progress_bar() as progress:
        shifts = interpret.compare_layers(lms[0], lms[1], sequences, progress)
    _print_shifts(shifts, as_json)


def _print_reading(reading: interpret.Reading, as_json: bool) -> None:
    if as_json:
        print_json({"format_version": 1, **vars(reading)})
        return
    rows = [
        [layer, *(f"{shown(guess.token)} {guess.probability:.2f}" for guess in guesses)]
        for layer, guesses in enumerate(reading.layers)
    ]
    others = [""] * (len(reading.layers[0]) - 1)
    print_table(["Layer", f"After {shown(reading.token)}", *others], rows)


def _print_shifts(shifts: tuple[interpret.LayerShift, ...], as_json: bool) -> None:
    if as_json:
        print_json({"format_version": 1, "layers": shifts})
        return
    rows = [
        (shift.layer, f"{shift.cosine:.4f}", f"{shift.distance:.4f}", " ".join(map(shown, shift.most_moved)))
        for shift in shifts
    ]
    print_table(["Layer", "Cosine", "Distance", "Most moved tokens"], rows)
