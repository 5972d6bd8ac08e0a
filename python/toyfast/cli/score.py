from pathlib import Path

import click

from toyfast.cli.options import json_option
from toyfast.cli.output import print_json, print_table
from toyfast.cli.sources import as_prompt, chat_option, optional_task_option
from toyfast.engine.text import Text
from toyfast.errors import InputError
from toyfast.loaders import load_judge
from toyfast.task import load_task, prompt_text, read_pairs


@click.command()
@click.argument("prompt", required=False)
@click.argument("responses", nargs=-1)
@click.option(
    "--pairs",
    "pairs_file",
    type=click.Path(path_type=Path),
    help="A JSONL or CSV file with the columns `prompt` and `response`.",
)
@optional_task_option
@click.option("--judge", "source", help="A judge's folder or hub id, in place of the task's.")
@click.option("--label", help="The output that is the score, by name or index, if the judge has several.")
@chat_option
@json_option
def score(
    prompt: str | None,
    responses: tuple[str, ...],
    pairs_file: Path | None,
    task_folder: Path | None,
    source: str | None,
    label: str | None,
    chat: bool,
    as_json: bool,
) -> None:
    """Score RESPONSES to a PROMPT with a judge. Two responses that differ in one thing price that thing."""
    prompts: list[Text]
    if pairs_file is not None and prompt is None:
        prompts, texts = read_pairs(pairs_file)
    elif pairs_file is None and prompt is not None and responses:
        prompts, texts = [prompt] * len(responses), list(responses)
    else:
        raise click.UsageError("Give a PROMPT and its RESPONSES, or else --pairs FILE.")
    if source is None and task_folder is not None:
        source = load_task(task_folder).judge
    if source is None:
        raise click.UsageError("Give --judge or --task.")

    judge = load_judge(source, int(label) if label and label.isdecimal() else label)
    try:
        scores = judge.score([as_prompt(text, chat) for text in prompts], texts).tolist()
    except InputError as error:
        raise InputError(f"{pairs_file}: {error}" if pairs_file else str(error)) from None
    rows = list(zip(prompts, texts, scores, strict=True))
    if as_json:
        pairs = [dict(zip(("prompt", "response", "score"), row, strict=True)) for row in rows]
        print_json({"format_version": 1, "scores": pairs})
    elif pairs_file is not None:
        cells = [(prompt_text(asked), text, f"{value:.3f}") for asked, text, value in rows]
        print_table(["Prompt", "Response", "Score"], cells)
    else:
        cells = [(text, f"{value:.3f}", f"{value - scores[0]:+.3f}") for _, text, value in rows]
        print_table(["Response", "Score", "Above the first"], cells)
