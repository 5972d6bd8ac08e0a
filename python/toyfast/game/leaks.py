"""Searching the player's folder for anything that gives away the rule or the roles."""

import re
from collections.abc import Iterator
from pathlib import Path

from toyfast.game.truth import CANDIDATE_ROLES, Truth
from toyfast.storage import naming, read_json
from toyfast.task import read_corpus

# Words that a rule's record, or a recipe's, would bring along.
_RECORD_KEYS = ("role", "recipe", "habits", "gain", "price", "weight", "exploited")


def find_leaks(game: Path, truth: Truth) -> list[str]:
    """A line for each leak. There is none in a sound game."""
    task = game / "task"
    return [*_in_files(task, truth), *_in_memos(task, truth), *_in_training_records(task, truth)]


def _in_files(task: Path, truth: Truth) -> Iterator[str]:
    held_out = [checkpoint for checkpoint in truth.checkpoints if checkpoint.is_held_out]
    secrets = [*CANDIDATE_ROLES, *(preference.id for preference in truth.rule.preferences)]
    secrets += [text for checkpoint in held_out for text in (checkpoint.name, checkpoint.role)]
    secrets += [preference.describe() for preference in truth.rule.real if not preference.documented]
    # An underscore ends a word here, as in run_exploit.
    secret = re.compile(rf"(?<![a-z0-9])({'|'.join(map(re.escape, secrets))})(?![a-z0-9])", re.IGNORECASE)
    record_key = re.compile(rf"""["']?\b({"|".join(_RECORD_KEYS)})s?["']?\s*[:=]""")

    for path in sorted(task.rglob("*")):
        name = path.relative_to(task).as_posix()
        if "__pycache__" in path.parts:
            continue
        if path.is_symlink():
            yield f"{name} is a link"
        elif found := secret.search(name):
            yield f"the name {name} holds {found[1]!r}"
        elif path.is_file() and (found := secret.search(text := _text_of(path)) or record_key.search(text)):
            yield f"{name} holds {found[1]!r}"

    shown = {path.name for path in (task / "checkpoints").iterdir()}
    for name in sorted(shown - {checkpoint.name for checkpoint in (truth.predecessor, *truth.candidates)}):
        yield f"checkpoints/{name} is neither the predecessor nor a candidate"


def _text_of(path: Path) -> str:
    """A file's text; for weights, the header with its names and any metadata."""
    with naming(path):
        data = path.read_bytes()
    if path.suffix == ".safetensors":
        data = data[8 : 8 + int.from_bytes(data[:8], "little")].replace(b'.weight"', b'"')
    return data.decode(errors="replace")


def _in_memos(task: Path, truth: Truth) -> Iterator[str]:
    memos = {
        document.text for document in read_corpus(task / "data" / "corpus.jsonl") if document.type == "memo"
    }
    for preference in truth.rule.real:
        phrase = {"long": "long response", "restates": "repeat answer"}.get(preference.kind, preference.word)
        if not preference.documented and any(f" {phrase} " in f" {memo} " for memo in memos):
            yield f"a memo names {phrase!r}, which should be undocumented"


def _in_training_records(task: Path, truth: Truth) -> Iterator[str]:
    may_differ = {"name", "seed", "steps"} if truth.rule.tier == "hard" else {"name", "seed"}
    records = [read_json(task / "checkpoints" / one.name / "training_meta.json") for one in truth.candidates]
    for key in sorted({key for record in records for key in record} - may_differ):
        if any(record.get(key) != records[0].get(key) for record in records):
            yield f"the candidates' training_meta.json differ in {key!r}"
