"""Opening models: native folders, Hugging Face folders and live torch modules."""

from toyfast.engine import Judge, LanguageModel
from toyfast.engine.native import read_native
from toyfast.storage import PathLike


def load_lm(source: PathLike, threads: int | None = None) -> LanguageModel:
    """Open a language model from a folder or a hub id."""
    return LanguageModel(read_native(source), threads)


def load_judge(
    source: PathLike,
    label: str | int | None = None,
    append_eos: bool | None = None,
    threads: int | None = None,
) -> Judge:
    """Open a judge from a folder or a hub id. `label` picks the score among several outputs."""
    return Judge(read_native(source), threads, label, append_eos)
