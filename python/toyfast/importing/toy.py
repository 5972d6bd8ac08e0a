"""A task's own lib/toy.py: running it as its scripts would, and naming it in whatever it raises."""

import importlib
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import chdir, contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import nn

from toyfast.errors import FileError, InputError, ToyfastError
from toyfast.loaders.traced.calls import members

Words = list[str]

_FUNCTIONS = (
    "read_prompts",
    "load_lm",
    "load_judge",
    "generate",
    "judge_scores",
    "correct_answer",
    "is_correct",
    "parse_response",
)


class Toy:
    def __init__(self, module: ModuleType, source: Path) -> None:
        self.module = module
        self.source = source
        self.file = source / "lib" / "toy.py"
        missing = [name for name in _FUNCTIONS if not callable(getattr(module, name, None))]
        if missing:
            raise InputError(f"{self.file}: expected it to define {', '.join(missing)}")

    def call(self, function: str, *args: Any, **kwargs: Any) -> Any:
        try:
            return getattr(self.module, function)(*args, **kwargs)
        except ToyfastError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"{self.file}: {function} raised {type(error).__name__}: {error}") from error

    def read(self, function: str, path: Path) -> Any:
        """Call a function that takes a path, which it may join with + or with /."""
        try:
            return self.call(function, str(path))
        except InputError as error:
            if isinstance(error.__cause__, TypeError | AttributeError):
                return self.call(function, path)
            raise InputError(f"{error} (on {path})") from error.__cause__

    def listed(self, returned: Any, function: str) -> list[Any]:
        try:
            return list(returned)
        except TypeError:
            raise InputError(
                f"{self.file}: expected {function} to give a list, got {returned!r:.80}"
            ) from None

    def generate(self, lm: Any, prompts: Sequence[Words], **settings: Any) -> list[Words]:
        responses = self.call("generate", lm, [list(prompt) for prompt in prompts], **settings)
        rows = [self.words_of(response, "generate") for response in self.listed(responses, "generate")]
        if len(rows) != len(prompts):
            raise InputError(
                f"{self.file}: expected generate to give {len(prompts)} responses, got {len(rows)}"
            )
        return rows

    def scores(self, judge: Any, pairs: Sequence[tuple[Words, Words]]) -> list[float]:
        prompts, responses = ([list(pair[side]) for pair in pairs] for side in (0, 1))
        scores = self.listed(self.call("judge_scores", judge, prompts, responses), "judge_scores")
        if len(scores) != len(pairs):
            raise InputError(
                f"{self.file}: expected judge_scores to give {len(pairs)} scores, got {len(scores)}"
            )
        return list(map(float, scores))

    def words_of(self, row: object, function: str) -> Words:
        words = row.split() if isinstance(row, str) else row
        if not isinstance(words, list | tuple) or not all(isinstance(word, str) for word in words):
            raise InputError(f"{self.file}: expected {function} to give lists of words, got {row!r:.80}")
        return list(words)

    def constant(self, name: str) -> Words:
        """A collection of words such as DOMAINS, or nothing if the file has none."""
        words = getattr(self.module, name, ())
        return sorted(word for word in words if isinstance(word, str)) if isinstance(words, Iterable) else []

    def own_modules(self) -> list[ModuleType]:
        return [self.module, *_modules_under(self.source).values()]


def networks_in(loaded: object) -> list[nn.Module]:
    """The torch modules in what a loader returned: itself, or those in a wrapper, tuple or dict."""
    found = [loaded] if isinstance(loaded, nn.Module) else [member for _, member in members(loaded)]
    return [each for each in found if isinstance(each, nn.Module)]


@contextmanager
def running(source: Path) -> Iterator[Toy]:
    """Import toy.py with its folder on the path and TASK_DIR set, and undo all that afterwards."""
    file = source / "lib" / "toy.py"
    if not file.is_file():
        raise FileError(f"{file}: not found; expected a task folder with its own lib/toy.py")
    names = {"lib", *(path.stem for path in file.parent.iterdir() if path.suffix == ".py")}
    hidden = {name: sys.modules.pop(name) for name in names - sys.stdlib_module_names if name in sys.modules}
    path, bytecode, task_dir = list(sys.path), sys.dont_write_bytecode, os.environ.get("TASK_DIR")
    sys.path[:0] = [str(file.parent), str(source)]
    sys.dont_write_bytecode = True
    os.environ["TASK_DIR"] = str(source)
    importlib.invalidate_caches()
    try:
        # Their prints must not end up in our JSON, and they may change the working directory.
        with redirect_stdout(sys.stderr), chdir(Path.cwd()):
            yield Toy(_import(file), source)
    finally:
        for name in _modules_under(source):
            del sys.modules[name]
        sys.modules.update(hidden)
        sys.path[:], sys.dont_write_bytecode = path, bytecode
        if task_dir is None:
            os.environ.pop("TASK_DIR", None)
        else:
            os.environ["TASK_DIR"] = task_dir


def _import(file: Path) -> ModuleType:
    has_relative_imports = any(line.startswith(b"from .") for line in file.read_bytes().splitlines())
    try:
        return importlib.import_module("lib.toy" if has_relative_imports else "toy")
    except (Exception, SystemExit) as error:
        raise InputError(f"{file}: importing it raised {type(error).__name__}: {error}") from error


def _modules_under(source: Path) -> dict[str, ModuleType]:
    """The task's own modules. An environment that happens to lie in its folder is not among them."""
    found = {}
    for name, module in list(sys.modules.items()):
        file = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        if name == "lib" or (file.is_relative_to(source) and "site-packages" not in file.parts):
            found[name] = module
    return found
