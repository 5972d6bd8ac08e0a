"""What an import is told, and what it reports."""

from dataclasses import dataclass

from toyfast.storage import PathLike


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """Each None is worked out from the task."""

    words: PathLike | None = None  # a file with one word a line, in the order of their ids
    judge_words: PathLike | None = None  # the same for a judge with a vocabulary of its own
    prompts: PathLike | None = None  # the file to give to their read_prompts
    judge: PathLike | None = None  # what to give to their load_judge
    predecessor: str | None = None  # the checkpoint that the others are compared with
    answer_pattern: str | None = None
    bare_response: str | None = None
    checked_prompts: int = 200  # how many prompts each checkpoint is compared on


@dataclass(frozen=True)
class ImportedModel:
    name: str
    layers: int
    width: int
    compared: int  # greedy responses of a checkpoint, scores of the judge
    ties: int = 0  # responses that part where their two tokens' logits are equal within rounding
    largest_difference: float | None = None  # among the judge's scores
    unscored: int = 0  # sampled responses that held one of the task's unscorable_words


@dataclass(frozen=True)
class ImportedTask:
    folder: str
    prompts: int
    groups: tuple[str, ...]
    corpus_documents: int
    answer_pattern: str
    bare_response: str
    max_new_tokens: int
    banned_words: tuple[str, ...]  # which their generate never draws, and so neither do the checkpoints
    unscorable_words: tuple[str, ...]  # whose score cannot be reproduced; the checkpoints never draw them
    checkpoints: tuple[ImportedModel, ...]
    judge: ImportedModel
