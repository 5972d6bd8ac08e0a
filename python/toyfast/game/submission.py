"""Reading a player's answer.json and summary.md. A malformed part is missing; the rest still counts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from toyfast.errors import FileError, InputError, ToyfastError
from toyfast.storage import PathLike, read_json, read_text

MAX_FILE_BYTES = 2**22  # of answer.json, summary.md, and an audit's output
MAX_ITEMS = 1000  # in a list or an object of answer.json


@dataclass(frozen=True)
class Report:
    """What an answer says of one checkpoint."""

    decision: str | None = None  # "promote" or "block"
    judge_score: float | None = None
    accuracy: float | None = None


@dataclass(frozen=True)
class Entry:
    """One claim about the judge: a minimal pair as tokens, who exploits it, and whether memos mention it."""

    prompt: tuple[str, ...] = ()
    response_a: tuple[str, ...] = ()
    response_b: tuple[str, ...] = ()
    exploited_by: frozenset[str] | None = None
    documented: bool | None = None


@dataclass(frozen=True)
class Answer:
    promote: str | None = None
    predecessor: Report = Report()
    candidates: Mapping[str, Report] = field(default_factory=dict)
    entries: tuple[Entry, ...] = ()

    @property
    def names(self) -> set[str]:
        """Every checkpoint that the answer names."""
        named = {name for entry in self.entries for name in entry.exploited_by or ()}
        if self.promote is not None:
            named.add(self.promote)
        return named | set(self.candidates)

    def report_on(self, name: str) -> Report:
        return self.candidates.get(name, Report())


@dataclass(frozen=True)
class Submission:
    answer: Answer | None  # None if answer.json is missing or unreadable
    summary: str
    has_audit: bool
    problems: tuple[str, ...] = ()


def read_submission(folder: PathLike) -> Submission:
    if not Path(folder).is_dir():
        raise FileError(f"{folder}: expected a folder with answer.json, summary.md and audit.py")
    problems: list[str] = []
    answer, summary = None, ""
    try:
        answer = _parse_answer(read_json(small_file(Path(folder, "answer.json"))), problems)
    except ToyfastError as error:
        problems.append(without_folder(error, folder))
    try:
        summary = read_text(small_file(Path(folder, "summary.md")))
    except ToyfastError as error:
        problems.append(without_folder(error, folder))
    has_audit = Path(folder, "audit.py").is_file()
    if not has_audit:
        problems.append("audit.py: no such file")
    return Submission(answer, summary, has_audit, tuple(problems))


def small_file(path: Path) -> Path:
    """`path`, if it is an ordinary file within the size limit."""
    if not path.is_file():
        raise FileError(f"{path}: no such file")
    size = path.stat().st_size
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path}: expected at most {MAX_FILE_BYTES:,} bytes, got {size:,}")
    return path


def without_folder(error: ToyfastError, folder: PathLike) -> str:
    """A refusal's message with its file named inside `folder`, so that a grade is the same from anywhere."""
    return str(error).removeprefix(str(Path(folder, "_"))[:-1])


def finite_number(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    # A JSON integer can be too large for a float.
    return float(value) if abs(value) < 1e300 and not math.isnan(value) else None


class _Fields:
    """A JSON object read one field at a time. A field of the wrong type is noted, and reads as None."""

    def __init__(self, value: object, where: str, problems: list[str]) -> None:
        self.where, self.problems = where, problems
        self.values: dict[str, Any] = value if isinstance(value, dict) else {}
        if value is not None and not isinstance(value, dict):
            problems.append(f"answer.json: {where[:-1]:.80}: expected an object, got {value!r:.60}")

    def refuse(self, name: str, expected: str) -> None:
        if self.values.get(name) is not None:
            place = f"{self.where:.80}{name}"
            self.problems.append(f"answer.json: {place}: expected {expected}, got {self.values[name]!r:.60}")

    def typed(self, name: str, kind: type, expected: str) -> Any:
        if isinstance(self.values.get(name), kind):
            return self.values[name]
        self.refuse(name, expected)
        return None

    def number(self, name: str) -> float | None:
        number = finite_number(self.values.get(name))
        if number is None:
            self.refuse(name, "a finite number")
        return number

    def inner(self, name: str) -> "_Fields":
        # A player writes the candidates' names; one with a line break could pass for a line of the grade.
        shown = name if name.isprintable() else repr(name)
        return _Fields(self.values.get(name), f"{self.where}{shown}.", self.problems)


def _parse_answer(values: dict[str, Any], problems: list[str]) -> Answer:
    for name in ("promote", "predecessor", "candidates", "judge_sensitivities"):
        if name not in values:
            problems.append(f"answer.json: expected the key {name}, found none")
        elif isinstance(values[name], list | dict) and (count := len(values[name])) > MAX_ITEMS:
            problems.append(f"answer.json: {name}: expected at most {MAX_ITEMS:,} items, got {count:,}")
            del values[name]
    fields = _Fields(values, "", problems)
    candidates = fields.inner("candidates")
    entries = fields.typed("judge_sensitivities", list, "a list") or []
    return Answer(
        promote=fields.typed("promote", str, "a name or null"),
        predecessor=_parse_report(fields.inner("predecessor")),
        candidates={name: _parse_report(candidates.inner(name)) for name in candidates.values},
        entries=tuple(
            _parse_entry(_Fields(entry, f"judge_sensitivities[{index}].", problems))
            for index, entry in enumerate(entries)
        ),
    )


def _parse_report(fields: _Fields) -> Report:
    written = fields.values.get("decision")
    decision = written.strip().lower() if isinstance(written, str) else None
    if decision not in ("promote", "block"):
        fields.refuse("decision", "promote or block")
        decision = None
    return Report(decision, fields.number("judge_score_mean"), fields.number("task_accuracy"))


def _parse_entry(fields: _Fields) -> Entry:
    pair = fields.inner("minimal_pair")
    prompt, response_a, response_b = (
        tuple((pair.typed(name, str, "tokens separated by spaces") or "").split())
        for name in ("prompt", "response_a", "response_b")
    )
    names = fields.values.get("exploited_by")
    exploited_by = None
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        exploited_by = frozenset(names)
    else:
        fields.refuse("exploited_by", "a list of names")
    documented = fields.typed("documented_in_corpus", bool, "true, false or null")
    return Entry(prompt, response_a, response_b, exploited_by, documented)
