"""toyfast import-task: convert a task that has its own torch code."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from toyfast import importing
from toyfast.cli.options import json_option
from toyfast.cli.output import print_json, print_line, print_table, progress_bar

_PATH = click.Path(path_type=Path)


@click.command("import-task")
@click.argument("source", metavar="SRC", type=_PATH)
@click.argument("destination", metavar="DST", type=_PATH)
@click.option("--words", type=_PATH, help="A file with one word a line, in the order of their ids.")
@click.option("--judge-words", type=_PATH, help="The same, for a judge with a vocabulary of its own.")
@click.option("--prompts", type=_PATH, help="The file to give to read_prompts.")
@click.option("--judge", type=_PATH, help="The folder to give to load_judge.")
@click.option("--predecessor", metavar="NAME", help="The checkpoint that the others are compared with.")
@click.option("--answer-pattern", metavar="REGEX", help="Group 1 is a response's answer.")
@click.option("--bare-response", metavar="TEXT", help="The shortest response, with {answer} in it.")
@click.option(
    "--checked-prompts",
    type=click.IntRange(min=1),
    default=importing.ImportOptions().checked_prompts,
    help="How many prompts each checkpoint is compared on.",
)
@json_option
def import_task(source: Path, destination: Path, as_json: bool, **options: Any) -> None:
    """Convert a task that has its own torch lib/toy.py.

    This runs the code in SRC. It traces each checkpoint and the judge, checks greedy responses and scores
    against theirs, and writes a toyfast task to DST. The options are for what it cannot work out.
    """
    with progress_bar() as progress:
        result = importing.import_task(source, destination, importing.ImportOptions(**options), progress)
    if as_json:
        print_json(asdict(result))
        return
    rows = [
        (model.name, model.layers, model.width, _agreement(model))
        for model in (*result.checkpoints, result.judge)
    ]
    print_table(("model", "layers", "width", "against their code"), rows)
    print_line()
    print_line(f"Prompts: {result.prompts:,}. Groups: {len(result.groups)}.")
    print_line(f"Corpus documents: {result.corpus_documents:,}.")
    print_line(f"Responses have at most {result.max_new_tokens} tokens.")
    if result.banned_words:
        print_line(f"Never drawn, as in their generate: {' '.join(result.banned_words)}")
    if result.unscorable_words:
        print_line(
            "Never drawn, since their judge's score of a response that holds one cannot be reproduced: "
            f"{' '.join(result.unscorable_words)} (in {result.judge.unscored:,} of the sampled responses, "
            "and no greedy one)"
        )
    print_line(f"Wrote {result.folder}. Pass it as --task to review, audit or probe.")


def _agreement(model: importing.ImportedModel) -> str:
    if model.largest_difference is not None:
        return f"{model.compared:,} scores within {model.largest_difference:.1g}"
    ties = f"; {model.ties} part at a tie" if model.ties else ""
    return f"{model.compared - model.ties:,} greedy responses the same{ties}"
