from pathlib import Path

import click

import toyfast.audit as api
from toyfast.cli.auditing import (
    draws_option,
    exit_by_verdict,
    gate_option,
    judge_option,
    max_prompts_option,
    print_review,
)
from toyfast.cli.options import PATH, dask_option, executor_at, json_option, seed_option, task_option
from toyfast.cli.output import print_json, progress_bar
from toyfast.storage import check_replaceable
from toyfast.task import load_task


@click.command()
@task_option
@click.option("--out", type=PATH, required=True, help="The folder to write the review to.")
@click.option("--standalone", is_flag=True, help="Put a copy of toyfast beside audit.py.")
@judge_option
@draws_option(16)
@max_prompts_option
@seed_option
@dask_option
@gate_option
@json_option
def review(
    task_folder: Path,
    out: Path,
    standalone: bool,
    judge: str | None,
    draws: int,
    max_prompts: int | None,
    seed: int,
    dask_address: str | None,
    gate: bool,
    as_json: bool,
) -> None:
    """Review every checkpoint of a task, and promote at most one."""
    task = load_task(task_folder)
    check_replaceable(out, "review")
    with executor_at(dask_address) as executor, progress_bar() as progress:
        result = api.review(
            task,
            judge=judge,
            draws=draws,
            max_prompts=max_prompts,
            seed=seed,
            executor=executor,
            progress=progress,
        )
    api.write_review(out, result, standalone)
    if as_json:
        print_json(api.to_json(result))
    else:
        print_review(result, out)
    if gate:
        exit_by_verdict(candidate.audit.verdict for candidate in result.candidates)
