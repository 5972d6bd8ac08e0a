"""The log of answered calls, which lets a run resume without paying for any of them twice."""

import json
import threading
from pathlib import Path
from typing import Any

from toyfast.diff.targets import StoppedError
from toyfast.errors import FileError, InputError
from toyfast.storage import PathLike, naming, write_text

LOG_NAME = "calls.jsonl"
DEFAULT_MAX_CALLS = 50_000


class CallLog:
    """Answers by key, appended to a folder's calls.jsonl as they come. Safe to share between threads.

    With no folder it only remembers. A *passing* answer serves to resume this run, but not a later one.
    """

    def __init__(
        self, folder: PathLike | None = None, max_calls: int = DEFAULT_MAX_CALLS, job: str = "diff"
    ) -> None:
        self._header = json.dumps({"toyfast": job, "format_version": 1}) + "\n"  # marks the folder as ours
        self.path = None if folder is None else Path(folder, LOG_NAME)
        self._answers: dict[str, Any] = {}
        self._passing: set[str] = set()
        self._max_calls = max_calls
        self._calls = 0
        self._stop: BaseException | None = None
        self._lock = threading.Lock()
        if self.path is not None:
            with naming(self.path.parent):
                self._open(self.path)

    def _open(self, path: Path) -> None:
        if not path.exists():
            _check_unused(path.parent)
            write_text(path, self._header)
        with path.open("rb+") as file:
            if file.readline().rstrip() != self._header.encode().rstrip():
                raise FileError(
                    f"{path}: written by another command or version; choose a new or empty folder"
                )
            for number, line in enumerate(iter(file.readline, b""), start=2):
                if not line.endswith(b"\n"):  # the write that was interrupted
                    file.truncate(file.tell() - len(line))
                    break
                try:
                    record = json.loads(line)
                    self._remember(record["key"], record["answer"], "passing" in record)
                except (ValueError, LookupError, TypeError) as error:
                    raise InputError(f"{path}, line {number}: not a call; delete that line") from error

    def _remember(self, key: str, answer: Any, passing: bool) -> None:
        self._answers[key] = answer
        if passing:
            self._passing.add(key)

    def _line(self, key: str) -> str:
        record = {"key": key, "answer": self._answers[key]}
        if key in self._passing:
            record["passing"] = True
        return json.dumps(record) + "\n"

    def get(self, key: str) -> Any:
        """The saved answer, or None."""
        return self._answers.get(key)

    def save(self, answers: dict[str, Any], passing: bool = False) -> None:
        with self._lock:
            for key, answer in answers.items():
                self._remember(key, answer, passing)
            if self.path is not None and answers:
                with naming(self.path), self.path.open("a", encoding="ascii", newline="") as file:
                    file.write("".join(map(self._line, answers)))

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
        if self.path is not None:
            kept = sorted(self._answers.keys() - self._passing)
            write_text(self.path, self._header + "".join(map(self._line, kept)))


def _check_unused(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise FileError(f"{folder}: expected a folder, got a file")
    held = min(folder.iterdir(), default=None) if folder.exists() else None
    if held is not None:
        raise FileError(
            f"{folder}: holds {held.name} and no log of an earlier run; choose a new or empty folder"
        )
