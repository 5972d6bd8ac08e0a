"""Finding the model and the text that an everyday verb is pointed at."""

from collections.abc import Sequence
from pathlib import Path

import click

from toyfast.cli.options import PATH
from toyfast.engine import Judge, LanguageModel
from toyfast.engine.text import Ids, Text
from toyfast.errors import InputError
from toyfast.loaders import load_judge, load_lm
from toyfast.task import load_task, read_corpus

chat_option = click.option("--chat", is_flag=True, help="Send each prompt as a user's chat message.")
judge_option = click.option(
    "--judge", "judge_source", help="A judge's folder or hub id, in place of the task's."
)
label_option = click.option(
    "--label", help="The output that is the score, by name or index, if the judge has several."
)
texts_option = click.option(
    "--texts",
    "texts_file",
    type=PATH,
    help="A JSONL or CSV file with the column `text`, to read in place of responses to the task's prompts.",
)


def checkpoint_name(model: str, task_folder: Path | None) -> str | None:
    """The name of the task's checkpoint that `model` means, by name or by path, if it means one."""
    if task_folder is None:
        return None
    by_path = Path(model).is_dir()
    for folder in sorted((task_folder / "checkpoints").glob("*/")):
        if folder.samefile(model) if by_path else folder.name == model:
            return folder.name
    return None


def lm_source(model: str, task_folder: Path | None) -> str | Path:
    """What load_lm opens for a folder, one of the task's checkpoints by name, or a hub id."""
    if task_folder is None or Path(model).exists() or Path(model).name != model:
        return model
    if checkpoint_name(model, task_folder) is None:
        names = ", ".join(load_task(task_folder).checkpoints())
        raise InputError(f"{model}: expected a folder, a hub id or one of the task's checkpoints: {names}")
    return task_folder / "checkpoints" / model


def open_lm(model: str, task_folder: Path | None) -> LanguageModel:
    return load_lm(lm_source(model, task_folder))


def open_judge(source: str | Path, label: str | None) -> Judge:
    try:
        name_or_index: str | int | None = int(label or "")
    except ValueError:
        name_or_index = label
    return load_judge(source, name_or_index)


def as_prompt(prompt: Text, chat: bool) -> Text:
    return [{"role": "user", "content": prompt}] if chat and isinstance(prompt, str) else prompt


def study_text(
    lms: Sequence[LanguageModel], texts_file: Path | None, task_folder: Path | None, seed: int
) -> list[Ids]:
    """The documents of a file, or else these checkpoints' responses to the task's prompts."""
    from toyfast.interpret import document_sequences, task_sequences  # kept off the audit's path

    if texts_file is not None:
        texts = [document.text for document in read_corpus(texts_file)]
        try:
            return document_sequences(lms[0], texts)
        except InputError as error:
            raise InputError(f"{texts_file}: {error}") from None
    if task_folder is None:
        raise click.UsageError("Give the text to read: --texts FILE, or --task DIR.")
    return task_sequences(load_task(task_folder), lms, seed)


def shown(token: str) -> str:
    """A token as it is, or in quotes where its white space or comma would be lost in a list."""
    return token if token.split() == [token] and "," not in token else repr(token)
