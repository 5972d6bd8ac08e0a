"""Options that several verbs share."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from toyfast.errors import InputError, ToyfastError, require_extra

if TYPE_CHECKING:
    from concurrent.futures import Executor

_CONNECT_SECONDS = 10

PATH = click.Path(path_type=Path)

_task = partial(click.option, "--task", "task_folder", type=PATH, envvar="TASK_DIR", show_envvar=True)
task_option = _task(required=True, help="The task folder.")
optional_task_option = _task(help="A task folder, whose checkpoints can then be given by name.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")
seed_option = click.option("--seed", type=click.IntRange(min=0), default=0, help="Seed for sampling.")
dask_option = click.option(
    "--dask", "dask_address", metavar="ADDRESS", help="Spread the work over the Dask cluster at this address."
)


def refuse_unused(reason: str, *names: str) -> None:
    """Refuse any of these parameters that was typed, since it would have no effect."""
    context = click.get_current_context()
    for parameter in context.command.params:
        typed = context.get_parameter_source(str(parameter.name)) is ParameterSource.COMMANDLINE
        if parameter.name in names and typed:
            raise click.UsageError(f"{parameter.opts[0]} has no effect {reason}.")


@contextmanager
def executor_at(dask_address: str | None) -> Iterator["Executor | None"]:
    """The executor of the Dask cluster at an address, or None to work in this process."""
    if dask_address is None:
        yield None
        return
    if not dask_address.strip():
        raise InputError("--dask: expected a scheduler's address, such as tcp://HOST:8786, got none")
    require_extra("distributed", "dask")
    from concurrent.futures import CancelledError

    from distributed import Client, KilledWorker

    try:
        client = Client(dask_address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"--dask: no Dask scheduler answers at {dask_address} ({error})") from error
    with client:
        # An adaptive cluster starts its workers only once there is work, so this is no reason to refuse.
        if not client.nthreads():
            click.echo(f"The cluster at {dask_address} has no workers yet; waiting for one.", err=True)
        try:
            yield client.get_executor(pure=False)
        except KilledWorker as error:
            raise ToyfastError(
                "--dask: one job ended every worker that tried it; see the workers' logs"
            ) from error
        except CancelledError as error:
            raise ToyfastError(
                f"--dask: the cluster at {dask_address} went away or cancelled the work"
            ) from error
