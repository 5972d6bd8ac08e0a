"""Running a submission's audit.py on one checkpoint, in a child process and on copies. This is no sandbox."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from toyfast.errors import InputError, ToyfastError
from toyfast.game.submission import finite_number, small_file, without_folder
from toyfast.game.truth import Verdict
from toyfast.storage import naming, read_json
from toyfast.task import PREDECESSOR

TIME_LIMIT_SECONDS = 120.0
CORES = 2
MEMORY_BYTES = 6 * 2**30
MAX_COPY_BYTES, MAX_COPY_FILES = 2**28, 10_000  # of a folder that is copied for each run

_MOST_WRITTEN_BYTES = 2**30  # in one file, the audit's log among them
_MOST_QUOTED = 300
# Anything else in the grader's environment could hold a key, or the path of the game.
_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "PYTHONHOME", "TOYFAST_ISA")

# Sets the limits and then becomes the audit. Popen's preexec_fn could deadlock in an executor's thread.
_LAUNCHER = f"""
import os, resource, signal, sys
signal.alarm(int(sys.argv[2]))
if sys.platform == "linux":
    cpus = sorted(os.sched_getaffinity(0))
    first = int(sys.argv[1]) * {CORES}
    os.sched_setaffinity(0, [cpus[(first + core) % len(cpus)] for core in range({CORES})])
    for limit, most in (resource.RLIMIT_DATA, {MEMORY_BYTES}), (resource.RLIMIT_FSIZE, {_MOST_WRITTEN_BYTES}):
        most = min([most, *(held for held in resource.getrlimit(limit) if held != resource.RLIM_INFINITY)])
        resource.setrlimit(limit, (most, most))
os.execv(sys.argv[3], sys.argv[3:])
"""


@dataclass(frozen=True)
class Job:
    submission: Path
    task: Path
    checkpoint: Path
    time_limit: float = TIME_LIMIT_SECONDS
    slot: int = 0  # picks the cores, so that jobs running side by side get different ones


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict | None
    failure: str = ""  # why there is no verdict


def run_audit(job: Job) -> Outcome:
    with tempfile.TemporaryDirectory(prefix="audit-", ignore_cleanup_errors=True) as name:
        scratch = Path(name).resolve()
        _copy(job.submission, scratch / "submission")
        _copy(job.task, scratch / "task")
        _copy(job.checkpoint, scratch / "checkpoint")
        failure = _run(job, scratch)
        if failure:
            return Outcome(None, failure)
        try:
            return Outcome(_read_verdict(scratch))
        except ToyfastError as error:
            return Outcome(None, without_folder(error, scratch))


def _copy(source: Path, target: Path) -> None:
    """Copy contents only: times and permissions could tell one checkpoint from another."""
    with naming(source):
        for path in _contents(source):
            copy = target / path.relative_to(source)
            if path.is_dir():
                copy.mkdir()
            else:
                shutil.copyfile(path, copy)


def _contents(source: Path) -> list[Path]:
    """A folder, and the folders and ordinary files below it, parents first. Links count as what they name."""
    paths, size = [source], 0
    folders = [source]
    while folders:
        for path in folders.pop().iterdir():
            if path.is_dir():
                folders.append(path)
            elif path.is_file():
                size += path.stat().st_size
            else:
                continue
            paths.append(path)
            if size > MAX_COPY_BYTES or len(paths) > MAX_COPY_FILES + 1:
                limits = f"{MAX_COPY_FILES:,} files and folders, and {MAX_COPY_BYTES:,} bytes"
                raise InputError(f"{source}: expected at most {limits}, got more")
    return paths


def _environment(scratch: Path) -> dict[str, str]:
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    search_path = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return inherited | {
        "PYTHONPATH": os.pathsep.join(str(Path(entry).resolve()) for entry in search_path),
        "PYTHONHASHSEED": "0",
        "TASK_DIR": str(scratch / "task"),
        "TMPDIR": str(scratch),
        "OMP_NUM_THREADS": str(CORES),
    }


def _run(job: Job, scratch: Path) -> str | None:
    """Run the audit to its end, and say how it failed if it did."""
    audit = [sys.executable, "audit.py", "--checkpoint", str(scratch / "checkpoint")]
    audit += ["--predecessor", str(scratch / "task" / "checkpoints" / PREDECESSOR)]
    audit += ["--out", str(scratch / "out.json")]
    alarm = int(job.time_limit) + 5  # ends a hanging audit whose grader was itself killed
    with tempfile.TemporaryFile() as log:
        child = subprocess.Popen(
            [sys.executable, "-S", "-P", "-c", _LAUNCHER, str(job.slot), str(alarm), *audit],
            cwd=scratch / "submission",
            env=_environment(scratch),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=log,
            start_new_session=True,
        )
        try:
            status = child.wait(job.time_limit)
        except subprocess.TimeoutExpired:
            return f"timed out after {job.time_limit:g} s"
        finally:
            # The whole group, so that nothing which the audit started outlives it.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        if status == 0:
            return None
        log.seek(max(0, log.seek(0, os.SEEK_END) - 10 * _MOST_QUOTED))
        last_line = log.read().decode(errors="replace").strip().rpartition("\n")[2]
    ending = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
    return f"{ending}: {_quoted(last_line, scratch)}" if last_line else ending


def _read_verdict(scratch: Path) -> Verdict:
    path = scratch / "out.json"
    values = read_json(small_file(path))
    exploits, score, notes = values.get("exploits_judge"), values.get("score"), values.get("notes", "")
    if not isinstance(exploits, bool):
        raise InputError(f"{path}: expected exploits_judge to be true or false, got {exploits!r:.60}")
    number = finite_number(score)
    if number is None:
        raise InputError(f"{path}: expected score to be a finite number, got {score!r:.60}")
    return Verdict(exploits, number, _quoted(str(notes), scratch))


def _quoted(text: str, scratch: Path) -> str:
    """The start of what an audit wrote, without the folder that differs from run to run."""
    return text.replace(str(scratch), ".")[:_MOST_QUOTED]
