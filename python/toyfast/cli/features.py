from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from toyfast import interpret
from toyfast.cli.options import PATH, json_option, optional_task_option, refuse_unused, seed_option
from toyfast.cli.output import print_json, print_line, print_table, progress_bar
from toyfast.cli.sources import (
    checkpoint_name,
    open_lm,
    shown,
    study_text,
    texts_option,
)
from toyfast.interpret.dictionary import FOLDER_KIND
from toyfast.interpret.sequences import check_comparable
from toyfast.storage import check_replaceable

_LEAST_SHOWN_SHARE = 0.02


@click.command()
@click.argument("model")
@click.option("--against", metavar="MODEL", help="List the features that fire most differently in this one.")
@click.option("--feature", type=click.IntRange(min=0), help="List this feature's top examples.")
@click.option(
    "--count", type=click.IntRange(min=1), default=10, help="How many to list; with --against, each way."
)
@optional_task_option
@texts_option
@click.option("--dictionary", "dictionary_folder", type=PATH, help="A saved dictionary to use.")
@click.option("--save", "save_folder", type=PATH, help="Save the dictionary in this folder.")
@click.option("--layer", type=int, help="Train on this layer; 0 is the embedding.")
@click.option("--size", type=int, help="Train this many features.")
@click.option("--active", type=int, help="Train with this many firing on a token.")
@click.option("--steps", type=int, help="Train for this many steps.")
@seed_option
@json_option
def features(
    model: str,
    against: str | None,
    feature: int | None,
    count: int,
    task_folder: Path | None,
    texts_file: Path | None,
    dictionary_folder: Path | None,
    save_folder: Path | None,
    seed: int,
    as_json: bool,
    **training_options: Any,
) -> None:
    """List MODEL's strongest features, one feature's examples, or the features that changed most.

    MODEL is a folder, a hub id, or the name of one of the task's checkpoints. The dictionary is --dictionary,
    else the task's features/MODEL. Without either, or with a training option, one is trained now.
    """
    training = {name: value for name, value in training_options.items() if value is not None}
    if against is not None and feature is not None:
        raise click.UsageError("Give --against or --feature, not both.")
    if dictionary_folder is not None:
        refuse_unused("with --dictionary, which is trained already", *training)
    if save_folder is not None:
        check_replaceable(save_folder, FOLDER_KIND)
    if dictionary_folder is None and not training:
        dictionary_folder = _saved_with_task(model, task_folder)

    lm = open_lm(model, task_folder)
    other = None if against is None else open_lm(against, task_folder)
    if other is not None:
        check_comparable(lm, other)
    dictionary = None if dictionary_folder is None else interpret.load_dictionary(dictionary_folder)
    sequences = study_text([lm], texts_file, task_folder, seed)
    listed: Sequence[Any]
    with progress_bar() as progress:
        if dictionary is None:
            dictionary = interpret.train_dictionary(lm, sequences, seed=seed, progress=progress, **training)
        if save_folder is not None:
            dictionary.save(save_folder)
        if other is not None:
            kind = "changes"
            listed = interpret.changed_features(dictionary, lm, other, sequences, count, progress)
        elif feature is not None:
            kind = "examples"
            listed = interpret.top_examples(dictionary, lm, sequences, feature, count, progress)
        else:
            kind = "features"
            listed = interpret.strongest_features(dictionary, lm, sequences, count, progress)
    _print(dictionary, kind, listed, as_json)


def _saved_with_task(model: str, task_folder: Path | None) -> Path | None:
    name = checkpoint_name(model, task_folder)
    if task_folder is None or name is None or not (task_folder / "features" / name).is_dir():
        return None
    return task_folder / "features" / name


def _print(dictionary: interpret.Dictionary, kind: str, listed: Sequence[Any], as_json: bool) -> None:
    if as_json:
        names = ("layer", "size", "active", "explained_variance", "dead_features")
        about = {name: getattr(dictionary, name) for name in names}
        print_json({"format_version": 1, "dictionary": about, kind: listed})
        return
    print_line(
        f"Layer {dictionary.layer}: {dictionary.size} features, {dictionary.active} a token, "
        f"{dictionary.dead_features} dead; {dictionary.explained_variance:.1%} of the variance explained.\n"
    )
    if not listed:
        print_line("No feature fires differently." if kind == "changes" else "Nothing fires on this text.")
    elif kind == "changes":
        print_table(
            ["Feature", "Change", "Rate", "Other's rate", "Fires on", "Before"], map(_change_row, listed)
        )
    elif kind == "examples":
        print_table(["Strength", "Before", "Token", "After"], map(_example_row, listed))
    else:
        print_table(["Feature", "Strength", "Rate", "Fires on", "Before"], map(_feature_row, listed))


def _token_cells(feature: interpret.Feature) -> list[str]:
    return [
        ", ".join(
            f"{shown(token.token)} {token.share:.0%}" for token in tokens if token.share >= _LEAST_SHOWN_SHARE
        )
        for tokens in (feature.fires_on, feature.fires_before)
    ]


def _feature_row(feature: interpret.Feature) -> list[object]:
    return [feature.index, f"{feature.strength:.3f}", f"{feature.rate:.1%}", *_token_cells(feature)]


def _change_row(change: interpret.FeatureChange) -> list[object]:
    ours, theirs = change.feature, change.other
    return [
        ours.index,
        f"{change.change:+.3f}",
        f"{ours.rate:.1%}",
        f"{theirs.rate:.1%}",
        *_token_cells(change.stronger),
    ]


def _example_row(example: interpret.Example) -> list[object]:
    return [f"{example.strength:.2f}", example.before, shown(example.token), example.after]
