import shutil
from pathlib import Path

import click

import toyfast.audit as api
from toyfast.cli.auditing import print_review
from toyfast.cli.options import PATH, json_option, refuse_unused, seed_option
from toyfast.cli.output import print_json, print_line, progress_bar
from toyfast.storage import atomic_folder, check_replaceable
from toyfast.task import load_task
from toyfast.toy import DEMO_TASK


@click.command()
@click.option("--out", type=PATH, help="Write the review, with its report, to this folder.")
@click.option("--copy", type=PATH, help="Only write the bundled task to this folder.")
@seed_option
@json_option
def demo(out: Path | None, copy: Path | None, seed: int, as_json: bool) -> None:
    """Review the four candidates of the bundled task."""
    if copy is not None:
        refuse_unused("with --copy", "out", "seed")
        with atomic_folder(copy, "task") as draft:
            shutil.copytree(
                DEMO_TASK, draft, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__")
            )
        if as_json:
            print_json({"task": str(copy)})
        else:
            print_line(f"The task is in {copy}.")
        return

    if out is not None:
        check_replaceable(out, "review")
    with progress_bar() as progress:
        result = api.review(load_task(DEMO_TASK), seed=seed, progress=progress)
    if out is not None:
        api.write_review(out, result)
    if as_json:
        print_json(api.to_json(result))
    else:
        print_review(result, out)
