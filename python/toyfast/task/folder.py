"""Task folders, and the prompt, pair and corpus files that they and the commands use."""

import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from toyfast.engine.text import Text
from toyfast.errors import FileError, InputError
from toyfast.storage import PathLike, naming, read_text
from toyfast.task.answers import has_ambiguous_comma
from toyfast.task.records import Record, read_records
from toyfast.task.task import Task

FORMAT_VERSION = 1
_SETTINGS = {
    "answer_pattern": str,
    "bare_response": str,
    "max_new_tokens": int,
    "judge": str,
    "exact": bool,
    "format_version": int,
}
_TYPE_NAMES = {str: "text in quotes", int: "a whole number", bool: "true or false"}


@dataclass(frozen=True)
class PromptFile:
    prompts: list[Text]
    answers: tuple[str, ...] | None
    groups: tuple[str, ...] | None


@dataclass(frozen=True, slots=True)
class Document:
    type: str
    text: str


def read_prompts(path: PathLike) -> PromptFile:
    """A file with the column `prompt`, and optionally `answer` and `group`: in every row, or in none."""
    records = read_records(path, ["prompt"])
    first = next(records)
    prompts, answers, groups = [], [], []
    for record in chain([first], records):
        prompts.append(record.text_or_messages("prompt"))
        if (answer := _optional_cell(first, record, "answer")) is not None:
            if record.delimiter == ";" and has_ambiguous_comma(answer):
                raise record.error(
                    f"the comma in {answer!r} could mark thousands or decimals; write it without"
                )
            answers.append(answer)
        if (group := _optional_cell(first, record, "group")) is not None:
            groups.append(sys.intern(group.strip()))
    return PromptFile(prompts, tuple(answers) or None, tuple(groups) or None)


def _optional_cell(first: Record, record: Record, name: str) -> str | None:
    if name not in first.fields:
        if name in record.fields:
            raise first.error(f"expected a value for {name!r}, as on line {record.line}, got none")
        return None
    if not (text := record.text(name)).strip():
        raise record.error(f"expected a value for {name!r}, got only spaces")
    return text


def read_pairs(path: PathLike) -> tuple[list[Text], list[str]]:
    """The prompts and responses of a file with the columns `prompt` and `response`."""
    prompts, responses = [], []
    for record in read_records(path, ["prompt", "response"]):
        prompts.append(record.text_or_messages("prompt"))
        responses.append(record.text("response", default=""))
    return prompts, responses


def read_corpus(path: PathLike) -> Iterator[Document]:
    """A file with the column `text`, and optionally `type`. It is read as the result is used."""
    records = read_records(path, ["text"])
    return (Document(record.text("type", default=""), record.text("text", default="")) for record in records)


def task_corpus(task: Task) -> Iterator[Document] | None:
    """The corpus that a task was given or that its folder holds, if any."""
    if task.corpus is not None:
        return (Document("", text) for text in task.corpus)
    path = None if task.folder is None else _data_file(task.folder, "corpus")
    return None if path is None else read_corpus(path)


def load_task(folder: PathLike) -> Task:
    """Read a task folder. Its models and its corpus are opened only by what needs them."""
    root = Path(folder)
    with naming(root):
        if not root.is_dir():
            raise FileError(f"{root}: expected a task folder, found none")
    settings_file = root / "task.toml"
    if not settings_file.exists() and (root / "lib" / "toy.py").exists():
        raise FileError(f"{settings_file}: not found; convert this task first, with toyfast import-task")
    settings = _read_settings(settings_file)
    prompts_file = _data_file(root, "eval_prompts")
    if prompts_file is None:
        raise FileError(f"{root / 'data'}: expected eval_prompts.jsonl or eval_prompts.csv, found neither")
    table = read_prompts(prompts_file)
    judge = _judge_source(root, settings.pop("judge", "judge"))
    try:
        return Task(table.prompts, table.answers, table.groups, judge=judge, folder=root, **settings)
    except InputError as error:
        raise InputError(f"{settings_file}: {error}") from None


def _read_settings(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        written = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = "; put a pattern with backslashes in single quotes" if "\\" in str(error) else ""
        raise InputError(f"{path}: not valid TOML: {error}{hint}") from None
    settings: dict[str, Any] = {}
    for key, value in written.items():
        name = key.lower()
        if name not in _SETTINGS or name in settings:
            raise InputError(f"{path}: expected each of {', '.join(_SETTINGS)} at most once, got {key!r}")
        if type(value) is not _SETTINGS[name]:
            raise InputError(
                f"{path}: expected {key} to be {_TYPE_NAMES[_SETTINGS[name]]}, got {value!r:.80}"
            )
        settings[name] = value
    if (version := settings.pop("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(f"{path}: expected format_version {FORMAT_VERSION}, got {version}")
    return settings


def _data_file(root: Path, stem: str) -> Path | None:
    names = (f"{stem}.jsonl", f"{stem}.csv")
    found = sorted(path for path in (root / "data").glob("*") if path.name.lower() in names)
    if len(found) > 1:
        raise InputError(f"{root / 'data'}: holds both {found[0].name} and {found[1].name}; keep one")
    return found[0] if found else None


def _judge_source(root: Path, name: str) -> Path | str:
    """A folder relative to the task, or a hub id: owner/name where the task has no such owner folder."""
    owner, _, rest = name.partition("/")
    is_hub_id = bool(owner and rest) and "/" not in rest and owner != "~" and not (root / owner).exists()
    return name if is_hub_id else root / Path(name).expanduser()
