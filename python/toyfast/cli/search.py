from collections.abc import Iterable
from pathlib import Path

import click

from toyfast import interpret
from toyfast.cli.options import PATH, json_option, optional_task_option
from toyfast.cli.output import print_json, print_line, print_table
from toyfast.errors import FileError
from toyfast.task import Document, load_task, read_corpus, task_corpus

_EXCERPT_CHARACTERS = 200


@click.command()
@click.argument("terms", nargs=-1)
@optional_task_option
@click.option(
    "--corpus",
    "corpus_file",
    type=PATH,
    help="A JSONL or CSV file with the column `text`, and optionally `type`, in place of the task's corpus.",
)
@click.option("--type", "document_type", help="Search documents of this type only.")
@click.option("--regex", is_flag=True, help="Read each term as a regular expression.")
@click.option("--limit", type=click.IntRange(min=0), default=20, help="The most documents to show.")
@json_option
def search(
    terms: tuple[str, ...],
    task_folder: Path | None,
    corpus_file: Path | None,
    document_type: str | None,
    regex: bool,
    limit: int,
    as_json: bool,
) -> None:
    """Find the corpus's documents that hold all TERMS, as whole words in any case."""
    result = interpret.search(_documents(corpus_file, task_folder), terms, document_type, regex, limit)
    if as_json:
        print_json({"format_version": 1, **vars(result)})
        return
    if result.hits:
        print_table(
            ["Document", "Type", "Text"], [(hit.index, hit.type, _excerpt(hit)) for hit in result.hits]
        )
        print_line()
    print_line(f"{result.matched:,} of {result.searched:,} documents match.")


def _documents(corpus_file: Path | None, task_folder: Path | None) -> Iterable[Document]:
    if corpus_file is not None:
        return read_corpus(corpus_file)
    if task_folder is None:
        raise click.UsageError("Give --corpus or --task.")
    documents = task_corpus(load_task(task_folder))
    if documents is None:
        raise FileError(f"{task_folder / 'data'}: expected corpus.jsonl or corpus.csv, found neither")
    return documents


def _excerpt(hit: interpret.Hit) -> str:
    start = max(0, min(hit.start - _EXCERPT_CHARACTERS // 2, len(hit.text) - _EXCERPT_CHARACTERS))
    end = start + _EXCERPT_CHARACTERS
    return ("..." if start else "") + hit.text[start:end] + ("..." if end < len(hit.text) else "")
