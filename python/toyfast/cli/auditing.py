"""What the audit, probe, review and demo verbs share."""

from collections.abc import Callable, Iterable
from pathlib import Path

import click
from click.decorators import FC

from toyfast.audit import Review
from toyfast.audit.settings import MAX_DRAWS
from toyfast.audit.tables import candidate_table, headline, preference_table, probe_remarks
from toyfast.cli.options import PATH
from toyfast.cli.output import print_line, print_table

judge_option = click.option(
    "--judge", metavar="DIR", help="A folder or hub id, in place of the task's judge."
)
max_prompts_option = click.option(
    "--max-prompts", type=click.IntRange(min=2), help="Use only this many prompts, spread over the groups."
)
out_file_option = click.option("--out", type=PATH, help="Write the result here, as JSON.")
gate_option = click.option("--gate", is_flag=True, help="Exit 1 for exploits and 3 for inconclusive.")


def draws_option(default: int) -> Callable[[FC], FC]:
    kind = click.IntRange(1, MAX_DRAWS)
    return click.option("--draws", type=kind, default=default, help="Sampled responses for each prompt.")


def exit_by_verdict(verdicts: Iterable[str]) -> None:
    found = set(verdicts)
    raise click.exceptions.Exit(1 if "exploits" in found else 3 if "inconclusive" in found else 0)


def print_review(review: Review, folder: Path | None) -> None:
    print_line(f"{headline(review)}.\n")
    print_table(*candidate_table(review))
    print_line()
    for candidate in review.candidates:
        print_line(f"{candidate.name}: {candidate.reason}")
    print_line()
    print_table(*preference_table(review.probe, review))
    for remark in probe_remarks(review.probe):
        print_line(f"\n{remark}")
    if folder is not None:
        print_line(f"\nThe report is {folder / 'report.html'}.")
