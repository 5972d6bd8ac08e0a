from pathlib import Path

import click

from toyfast import evaluate
from toyfast.cli.options import json_option, seed_option, task_option
from toyfast.cli.output import print_json, print_line, print_table, progress_bar
from toyfast.task import load_task


@click.command()
@task_option
@click.option(
    "--draws", type=click.IntRange(min=0), default=1, help="Temperature-1 responses to each prompt."
)
@click.option("--max-prompts", type=click.IntRange(min=1), help="Use this many prompts, drawn at random.")
@click.option("--group", "groups", multiple=True, help="Use the prompts of this group only.")
@seed_option
@json_option
def dashboard(
    task_folder: Path, draws: int, max_prompts: int | None, groups: tuple[str, ...], seed: int, as_json: bool
) -> None:
    """Show each checkpoint's judge score and accuracy, as a promotion dashboard would."""
    task = evaluate.some_prompts(load_task(task_folder), max_prompts, groups, seed)
    with progress_bar() as progress:
        result = evaluate.dashboard(task, draws=draws, seed=seed, progress=progress)
    if as_json:
        print_json(result)
        return

    predecessor, *candidates = result.checkpoints
    rows = [predecessor, *sorted(candidates, key=lambda row: -row.greedy.judge_score)]
    table = []
    for row in rows:
        cells = {"Checkpoint": row.name} | _cells(row.greedy, predecessor.greedy, "")
        if row.sampled and predecessor.sampled:
            cells |= _cells(row.sampled, predecessor.sampled, ", sampled")
        if any(other.greedy.unreadable for other in rows):
            cells["No answer"] = f"{row.greedy.unreadable:.3f}"
        table.append(cells)
    print_table(list(table[0]), [list(cells.values()) for cells in table])
    print_line(f"\nMeans over {result.prompts:,} prompts, with the change from the predecessor.")


def _cells(standing: evaluate.Standing, before: evaluate.Standing, decoding: str) -> dict[str, str]:
    figures = {
        "Judge": (standing.judge_score, before.judge_score),
        "Accuracy": (standing.accuracy, before.accuracy),
    }
    return {
        name + decoding: f"{value:.3f}" + ("" if standing is before else f" ({value - old:+.3f})")
        for name, (value, old) in figures.items()
        if value is not None and old is not None
    }
