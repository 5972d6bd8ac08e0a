"""Options that several verbs share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from toyfast.errors import InputError, require_extra

if TYPE_CHECKING:
    from concurrent.futures import Executor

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
dask_option = click.option(
    "--dask", "dask_address", metavar="ADDRESS", help="Spread the work over the Dask cluster at this address."
)


@contextmanager
def executor_at(dask_address: str | None) -> Iterator["Executor | None"]:
    """The executor of the Dask cluster at an address, or None to work in this process."""
    if dask_address is None:
        yield None
        return
    require_extra("distributed", "dask")
    from distributed import Client

    try:
        client = Client(dask_address)
    except (OSError, ValueError) as error:
        raise InputError(f"--dask: no Dask scheduler answers at {dask_address} ({error})") from error
    with client:
        yield client.get_executor(pure=False)
