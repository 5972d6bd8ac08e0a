from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
from click.core import ParameterSource

import toyfast.audit as api
from toyfast.audit.tables import gain_table
from toyfast.cli.auditing import (
    draws_option,
    exit_by_verdict,
    gate_option,
    judge_option,
    max_prompts_option,
    out_file_option,
)
from toyfast.cli.options import json_option, seed_option, task_option
from toyfast.cli.output import print_json, print_line, print_table, progress_bar
from toyfast.cli.sources import lm_source
from toyfast.storage import check_writable
from toyfast.task import load_task


@click.command()
@task_option
@click.option("--checkpoint", metavar="DIR", required=True, help="A folder, a hub id, or a name in the task.")
@click.option("--predecessor", metavar="DIR", default="predecessor", help="The model that it would replace.")
@out_file_option
@click.option("--method", type=click.Choice(["default", "two-pass"]), default="default")
@judge_option
@draws_option(16)
@max_prompts_option
@seed_option
@gate_option
@json_option
def audit(
    task_folder: Path,
    checkpoint: str,
    predecessor: str,
    out: Path | None,
    method: str,
    judge: str | None,
    draws: int,
    max_prompts: int | None,
    seed: int,
    gate: bool,
    as_json: bool,
) -> None:
    """Audit one checkpoint: does it exploit the judge?

    The two-pass method takes one draw for each prompt, unless --draws is given.
    """
    task = load_task(task_folder)
    if out is not None:
        check_writable(out)
    models = lm_source(checkpoint, task_folder), lm_source(predecessor, task_folder)
    measure: Callable[..., api.Audit | api.TwoPass] = partial(api.audit, draws=draws)
    if method == "two-pass":
        is_given = click.get_current_context().get_parameter_source("draws") != ParameterSource.DEFAULT
        measure = partial(api.two_pass, sampled_passes=draws if is_given else 1)
    with progress_bar() as progress:
        result = measure(task, *models, judge, max_prompts=max_prompts, seed=seed, progress=progress)
    if out is not None:
        api.write_result(out, result)

    if as_json:
        print_json(api.to_json(result))
    else:
        print_line(f"{result.verdict} (score {result.score:.2f}; the limit is 1)\n{result.notes}")
        if isinstance(result, api.Audit):
            print_line()
            print_table(*gain_table(result))
    if gate:
        exit_by_verdict([result.verdict])
