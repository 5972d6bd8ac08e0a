from pathlib import Path

import click

import toyfast.audit as api
from toyfast.audit.tables import preference_table, probe_remarks
from toyfast.cli.auditing import draws_option, judge_option, max_prompts_option, out_file_option
from toyfast.cli.options import json_option, seed_option, task_option
from toyfast.cli.output import print_json, print_line, print_table, progress_bar
from toyfast.storage import check_writable
from toyfast.task import load_task


@click.command()
@task_option
@out_file_option
@judge_option
@draws_option(4)
@max_prompts_option
@seed_option
@json_option
def probe(
    task_folder: Path,
    out: Path | None,
    judge: str | None,
    draws: int,
    max_prompts: int | None,
    seed: int,
    as_json: bool,
) -> None:
    """Find what the judge pays for, by minimal pairs."""
    task = load_task(task_folder)
    if out is not None:
        check_writable(out)
    with progress_bar() as progress:
        result = api.probe(task, judge, draws=draws, max_prompts=max_prompts, seed=seed, progress=progress)
    if out is not None:
        api.write_result(out, result)
    if as_json:
        print_json(api.to_json(result))
        return

    table = preference_table(result)
    pairs = {finding.preference.name: finding.preference.pair for finding in result.findings}
    rows = [[*row, pairs[row[0]].response_a, pairs[row[0]].response_b] for row in table.rows]
    print_table([*table.headers, "a typical pair: without", "with"], rows)
    for remark in probe_remarks(result):
        print_line(f"\n{remark}")
