"""Converting a task folder that has its own torch lib/toy.py, by running that code."""

from pathlib import Path

from toyfast.errors import require_extra
from toyfast.importing.result import ImportedModel, ImportedTask, ImportOptions
from toyfast.progress import Progress, silent
from toyfast.storage import PathLike

__all__ = ["ImportOptions", "ImportedModel", "ImportedTask", "import_task"]


def import_task(
    source: PathLike, destination: PathLike, options: ImportOptions | None = None, progress: Progress = silent
) -> ImportedTask:
    """Write `destination` as a toyfast task, once its responses and scores have been checked against theirs.

    This runs `source`/lib/toy.py and whatever that imports or unpickles, so use it on code that you trust.
    """
    require_extra("torch", "torch")
    from toyfast.importing.conversion import convert_task

    return convert_task(Path(source), Path(destination), options or ImportOptions(), progress)
