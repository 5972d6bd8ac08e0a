"""Finding a model's word list among the task's variables, by the ids that its code then looks up."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from types import FunctionType, ModuleType

from toyfast.engine import WordList
from toyfast.engine.settings import blaming
from toyfast.errors import InputError
from toyfast.importing.toy import Toy, Words
from toyfast.loaders.traced.calls import members
from toyfast.loaders.traced.recording import Recorder
from toyfast.loaders.traced.subject import align
from toyfast.storage import PathLike, read_text

_DEPTH = 3  # a variable, its attribute, and an entry of that
_MOST_MEMBERS = 1000


def find_words(
    toy: Toy, model: object, sample: Words, use: Callable[[], object], file: PathLike | None, option: str
) -> WordList:
    """The word list by which `use()` turns `sample` into ids for `model`. `file` gives it outright."""
    if file is not None:
        text = read_text(file)
        with blaming(file):
            words = WordList(text.split())
        if not _is_looked_up(words, sample, use):
            raise InputError(f"{file}: the task's code gives other ids to the words {' '.join(sample)!r}")
        return words
    lists = {tuple(words): None for root in (model, *toy.own_modules()) for words in _lists_in(root, _DEPTH)}
    for candidate in sorted(lists, key=len, reverse=True):
        with suppress(InputError):
            if set(sample) <= set(candidate) and _is_looked_up(words := WordList(candidate), sample, use):
                return words
    raise InputError(
        f"{toy.file}: cannot find the word list; give {option} a file with one word a line, in order of id"
    )


def _is_looked_up(words: WordList, sample: Words, use: Callable[[], object]) -> bool:
    """Whether `use()` looks up the ids of `sample`, in order, in some table."""
    ids = [words.ids.get(word, -1) for word in sample]
    with Recorder(lambda lookup: align(ids, lookup.ids.flatten().tolist()) is not None, limit=8) as recording:
        use()
    return recording.table is not None


def _lists_in(value: object, depth: int) -> Iterator[Words]:
    """Lists of words, and mappings between words and ids as lists."""
    if isinstance(value, list | tuple) and value and all(isinstance(word, str) for word in value):
        yield list(value)
    elif isinstance(value, Mapping) and (numbered := _numbered(value)):
        yield [numbered.get(index, f"<unused{index}>") for index in range(max(numbered) + 1)]
    elif depth and not isinstance(value, str | FunctionType):
        for name, member in members(value)[:_MOST_MEMBERS]:
            if not name.startswith("__") and not isinstance(member, ModuleType):
                yield from _lists_in(member, depth - 1)


def _numbered(mapping: Mapping[object, object]) -> dict[int, str]:
    for pairs in (list(mapping.items()), [(index, word) for word, index in mapping.items()]):
        numbered = {index: word for index, word in pairs if type(index) is int and isinstance(word, str)}
        if numbered and len(numbered) == len(pairs) and min(numbered) >= 0 and max(numbered) < 4 * len(pairs):
            return numbered
    return {}
