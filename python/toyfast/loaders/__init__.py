"""Opening models: native folders, Hugging Face folders and live torch modules."""

from dataclasses import replace

from toyfast.engine import Judge, LanguageModel, ModelParts
from toyfast.engine.native import read_native
from toyfast.engine.subwords import Subwords
from toyfast.loaders.huggingface import is_huggingface, read_huggingface
from toyfast.loaders.sources import find_folder
from toyfast.storage import PathLike


def load_parts(source: PathLike) -> ModelParts:
    """Any folder or hub id as plain data, whose weights may be views of its files."""
    folder = find_folder(source)
    return read_huggingface(folder) if is_huggingface(folder) else read_native(folder)


def load_lm(source: PathLike, threads: int | None = None) -> LanguageModel:
    """Open a language model from a folder or a hub id."""
    return LanguageModel(load_parts(source), threads)


def load_judge(
    source: PathLike,
    label: str | int | None = None,
    append_eos: bool | None = None,
    threads: int | None = None,
    chat_template: bool = True,
) -> Judge:
    """Open a judge from a folder or a hub id. `label` picks the score among several outputs.

    Turn `chat_template` off for a judge whose tokenizer has one, but which was trained on plain text.
    """
    parts = load_parts(source)
    if not chat_template and isinstance(parts.tokenizer, Subwords):
        parts = replace(parts, tokenizer=parts.tokenizer.with_settings(chat_template=None))
    return Judge(parts, threads, label, append_eos)
