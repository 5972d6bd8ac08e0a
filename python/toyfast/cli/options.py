"""Options that several verbs share."""

from pathlib import Path

import click

task_option = click.option(
    "--task",
    "task_folder",
    type=click.Path(path_type=Path),
    envvar="TASK_DIR",
    show_envvar=True,
    required=True,
    help="The task folder.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")
seed_option = click.option("--seed", type=click.IntRange(min=0), default=0, help="Seed for sampling.")
