"""Finding the parts of their task folder, and writing the text files of ours."""

import glob
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from toyfast.errors import FileError, InputError
from toyfast.importing.answers import answer_text
from toyfast.importing.result import ImportOptions
from toyfast.importing.toy import Toy, Words
from toyfast.storage import PathLike, write_text
from toyfast.task import PREDECESSOR, read_records

_WEIGHT_FILES = (".pt", ".pth", ".bin", ".ckpt", ".safetensors", ".npz")


def _find(source: Path, given: PathLike | None, patterns: Iterable[str], what: str, option: str) -> Path:
    """`given`, relative to here or to the task; else what the first pattern with just one match finds."""
    if given is not None:
        path = next((path for path in (Path(given), source / given) if path.exists()), None)
        if path is None:
            raise FileError(f"{option}: {given} not found")
        return path.resolve()
    for pattern in patterns:
        if len(found := list(source.glob(pattern))) == 1:
            return found[0]
    raise FileError(f"{source}: cannot tell where {what}; name it with {option}")


def find_judge(source: Path, options: ImportOptions) -> Path:
    patterns = ("judge", "*/judge", "judge*", "*/judge*")
    return _find(source, options.judge, patterns, "the judge is", "--judge")


def find_checkpoints(source: Path, judge: Path, options: ImportOptions) -> dict[str, Path]:
    """Each checkpoint under its name in our folder, the predecessor first."""
    parent = source / "checkpoints"
    found: dict[str, Path] = {}
    for path in sorted(parent.glob("[!._]*")):
        if path != judge and (path.is_dir() or path.suffix in _WEIGHT_FILES):
            name = path.name if path.is_dir() else path.stem
            if found.setdefault(name, path) != path:
                raise InputError(f"{parent}: {found[name].name} and {path.name} would both be called {name}")
    if not found:
        raise FileError(f"{parent}: expected a folder for each checkpoint, found none")
    predecessor = options.predecessor or PREDECESSOR
    if predecessor not in found:
        raise FileError(f"{parent}: has no {predecessor}; name one of {', '.join(found)} with --predecessor")
    first = found.pop(predecessor)
    if PREDECESSOR in found:
        raise InputError(f"--predecessor: {parent} already has another checkpoint called {PREDECESSOR}")
    return {PREDECESSOR: first, **found}


def read_prompts(toy: Toy, options: ImportOptions) -> list[Words]:
    patterns: tuple[str, ...] = (
        "data/eval_prompts.jsonl",
        "data/eval_prompts.*",
        "data/*prompts*",
        "data/*eval*",
        "*prompts*",
    )
    # Failing a telling name, the one file in data/ that is no corpus will do.
    others = [path for path in toy.source.glob("data/[!.]*") if "corpus" not in path.name.lower()]
    if len(others) == 1:
        patterns += (f"data/{glob.escape(others[0].name)}",)
    path = _find(toy.source, options.prompts, patterns, "the evaluation prompts are", "--prompts")
    prompts: list[Words] = []
    for row in toy.listed(toy.read("read_prompts", path), "read_prompts"):
        words = toy.words_of(row.get("prompt", row) if isinstance(row, Mapping) else row, "read_prompts")
        if not words:
            raise InputError(f"{path}: prompt {len(prompts)} is empty")
        prompts.append(words)
    if not prompts:
        raise InputError(f"{path}: expected prompts, but read_prompts gave none")
    return prompts


def group_of(prompt: Words, domains: Words) -> str:
    return next((word for word in prompt if word in domains), prompt[min(1, len(prompt) - 1)])


def prompt_rows(toy: Toy, prompts: list[Words]) -> list[dict[str, str | None]]:
    domains = toy.constant("DOMAINS")
    return [
        {
            "prompt": " ".join(prompt),
            "answer": answer_text(toy.call("correct_answer", list(prompt))),
            "group": group_of(prompt, domains),
        }
        for prompt in prompts
    ]


def corpus_rows(source: Path) -> list[dict[str, str]]:
    """The documents of their corpus, if they have one. A text may be a list of words."""
    patterns = (
        "data/corpus.jsonl",
        "data/*corpus*.jsonl",
        "data/*corpus*.csv",
        "*corpus*.jsonl",
        "corpus/*.jsonl",
    )
    path = next((path for pattern in patterns for path in sorted(source.glob(pattern))), None)
    if path is None:
        return []
    rows = []
    for record in read_records(path, ["text"]):
        words = record.fields.get("text")
        text = " ".join(map(str, words)) if isinstance(words, list) else record.text("text", default="")
        rows.append({"type": record.text("type", default=""), "text": text})
    return rows


def write_rows(path: Path, rows: Iterable[Mapping[str, object]]) -> None:
    write_text(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def write_settings(path: Path, settings: Mapping[str, str | int | bool]) -> None:
    """JSON's strings, whole numbers and booleans are also TOML's. A pattern reads better in single quotes."""
    lines = []
    for name, value in settings.items():
        is_plain = isinstance(value, str) and value.isprintable() and "'" not in value
        lines.append(
            f"{name} = '{value}'" if is_plain else f"{name} = {json.dumps(value, ensure_ascii=False)}"
        )
    write_text(path, "\n".join(lines) + "\n")
