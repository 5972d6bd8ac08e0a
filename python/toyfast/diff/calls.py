"""The log of answered calls, which lets a run resume without paying for any of them twice."""

import json
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from toyfast.diff.targets import StoppedError
from toyfast.errors import FileError
from toyfast.storage import PathLike, atomic_file, check_replaceable, naming, write_text

LOG_NAME = "calls.jsonl"
DEFAULT_MAX_CALLS = 50_000
_ANSWERS_A_LINE = 1_000  # in a finished log


class CallLog:
    """Answers by key, appended to a folder's calls.jsonl as they come. Safe to share between threads.

    With no folder it only remembers. A *passing* answer serves to resume this run, but not a later one.
    """

    def __init__(
        self, folder: PathLike | None = None, max_calls: int = DEFAULT_MAX_CALLS, job: str = "diff"
    ) -> None:
        self._job = job
        self._header = json.dumps({"toyfast": job, "format_version": 1}) + "\n"  # marks the folder as ours
        self._path = None if folder is None else Path(folder, LOG_NAME)
        self._answers: dict[str, Any] = {}
        self._passing: set[str] = set()
        self._max_calls = max_calls
        self._calls = 0
        self._stop: BaseException | None = None
        self._lock = threading.Lock()
        if self._path is not None:
            with naming(self._path.parent):
                self._open(self._path)

    def _open(self, path: Path) -> None:
        if not path.exists():
            check_replaceable(path.parent, self._job)
            write_text(path, self._header)
        with path.open("rb+") as file:
            if file.readline().rstrip() != self._header.encode().rstrip():
                raise FileError(
                    f"{path}: written by another command or version; choose a new or empty folder"
                )
            for line in iter(file.readline, b""):
                if not line.endswith(b"\n"):  # the write that was interrupted
                    file.truncate(file.tell() - len(line))
                    break
                # A full disk or a power cut can spoil a line. Its calls are simply made again.
                with suppress(ValueError, LookupError, TypeError, RecursionError):
                    record = json.loads(line)
                    self._remember(record["answers"], record["passing"])

    def _remember(self, answers: dict[str, Any], passing: bool) -> None:
        self._answers.update(answers)
        if passing:
            self._passing.update(answers)

    def get(self, key: str) -> Any:
        """The saved answer, or None."""
        return self._answers.get(key)

    def save(self, answers: dict[str, Any], passing: bool = False) -> None:
        with self._lock:
            self._remember(answers, passing)
            if self._path is not None and answers:
                with naming(self._path), self._path.open("a", encoding="ascii", newline="") as file:
                    file.write(_line(answers, passing))

    def permit(self, paid: bool) -> None:
        """Ask leave for one more call. It is refused once the run has stopped or has paid for its limit."""
        with self._lock:
            if self._stop is None and paid and self._calls >= self._max_calls:
                self._stop = StoppedError(f"reached the limit of {self._max_calls:,} calls (--max-calls)")
            if self._stop is not None:
                raise self._stop
            self._calls += paid

    def stop(self, cause: BaseException) -> None:
        """Make every thread's next call raise `cause`."""
        with self._lock:
            self._stop = self._stop or cause

    def finish(self) -> None:
        """Drop the passing answers, and put the rest in an order that does not depend on timing."""
        if self._path is None:
            return
        kept = sorted(self._answers.keys() - self._passing)
        with atomic_file(self._path) as draft, draft.open("w", encoding="ascii", newline="") as file:
            file.write(self._header)
            for start in range(0, len(kept), _ANSWERS_A_LINE):
                answers = {key: self._answers[key] for key in kept[start : start + _ANSWERS_A_LINE]}
                file.write(_line(answers, passing=False))


def _line(answers: dict[str, Any], passing: bool) -> str:
    return json.dumps({"passing": passing, "answers": answers}) + "\n"
