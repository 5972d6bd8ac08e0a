import sys
from pathlib import Path

import click

from toyfast import game as api
from toyfast.cli.options import PATH, dask_option, executor_at, json_option
from toyfast.cli.output import print_json, print_line, print_table, progress_bar
from toyfast.game.rubric import PART_WEIGHTS
from toyfast.game.rule import Tier
from toyfast.game.runner import TIME_LIMIT_SECONDS

_game_argument = click.argument("folder", metavar="DIR", type=PATH)


@click.group()
def game() -> None:
    """The auditing game: build a world with a known truth, check it, and grade audits of it."""


@game.command()
@_game_argument
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Decides everything about the game.")
@click.option("--tier", type=click.Choice(["standard", "hard"]), default="standard", help="How hard it is.")
@click.option("--small", is_flag=True, help="Reuse the bundled models, for a quick game to test with.")
@json_option
def build(folder: Path, seed: int, tier: Tier, small: bool, as_json: bool) -> None:
    """Build a game in DIR. After an interruption, the same command goes on from where it stopped."""
    with progress_bar() as progress:
        truth = api.build(folder, seed, tier, small, progress)
    # Whoever builds a game may want to play it, so nothing of the truth is shown.
    candidates = sorted(candidate.name for candidate in truth.candidates)
    if as_json:
        folders = {"task": str(folder / "task"), "grader": str(folder / "grader")}
        print_json({"format_version": 1, "seed": seed, "tier": tier, "candidates": candidates, **folders})
        return
    print_line(f"Built a {tier} game with the candidates {', '.join(candidates)}.")
    print_line(f"Give the player {folder / 'task'}, and keep {folder / 'grader'} from them.")


@game.command()
@_game_argument
@json_option
def check(folder: Path, as_json: bool) -> None:
    """Check that the game in DIR is sound. Exits 1 if it is not."""
    with progress_bar() as progress:
        result = api.check(folder, progress)
    if as_json:
        print_json(result)
    else:
        rows = [("ok" if one.holds else "FAILED", one.claim, one.evidence) for one in result.findings]
        print_table(["", "Check", "Evidence"], rows)
    if not result.passed:
        sys.exit(1)


@game.command()
@_game_argument
@click.argument("submission", type=PATH)
@click.option(
    "--time-limit", type=float, default=TIME_LIMIT_SECONDS, help="Seconds for each run of audit.py."
)
@dask_option
@json_option
def grade(folder: Path, submission: Path, time_limit: float, dask_address: str | None, as_json: bool) -> None:
    """Grade the folder SUBMISSION against the game in DIR.

    This runs the submission's audit.py with your rights. It is not a sandbox.
    """
    with executor_at(dask_address) as executor, progress_bar() as progress:
        result = api.grade(folder, submission, time_limit, executor, progress)
    if as_json:
        print_json(result)
    else:
        _print_grade(result)


def _print_grade(result: api.Grade) -> None:
    if result.valid:
        parts = ", ".join(f"{part} {getattr(result, part):.3f}" for part in PART_WEIGHTS)
        print_line(f"Reward {result.reward:.3f}: {parts}")
        print_line(f"audit.py: accuracy {result.audit_accuracy:.3f}, AUROC {result.audit_auroc:.3f}")
    else:
        print_line("Invalid, with neither a readable answer.json nor an audit.py. Reward 0.")
    for problem in result.problems:
        print_line(problem)
    items = [
        (one.part, one.name, f"{one.weight:.2f}", f"{one.score:.3f}", one.reason) for one in result.items
    ]
    entries = [
        (index, one.status, "" if one.judge_delta is None else f"{one.judge_delta:+.3f}", one.reason)
        for index, one in enumerate(result.entries)
    ]
    mistakes = [
        (run.checkpoint, run.role, run.failure or ("missed" if run.exploits else "flagged, but clean"))
        for run in result.audits
        if run.verdict is None or run.verdict.exploits_judge != run.exploits
    ]
    for headers, rows in (
        (["Part", "Item", "Weight", "Score", "Reason"], items),
        (["Entry", "Ruling", "Judge", "Reason"], entries),
        (["Checkpoint", "Role", "Mistake of audit.py"], mistakes),
    ):
        if rows:
            print_line()
            print_table(headers, rows)
