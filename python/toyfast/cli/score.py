from pathlib import Path

import click

from toyfast.cli.options import PATH, json_option, optional_task_option
from toyfast.cli.output import print_json, print_table, progress_bar
from toyfast.cli.sources import as_prompt, chat_option, judge_option, label_option, open_judge
from toyfast.engine.settings import blaming
from toyfast.engine.text import Text
from toyfast.task import load_task, prompt_text, read_pairs


@click.command()
@click.argument("prompt", required=False)
@click.argument("responses", nargs=-1)
@click.option(
    "--pairs",
    "pairs_file",
    type=PATH,
    help="A JSONL or CSV file with the columns `prompt` and `response`.",
)
@optional_task_option
@judge_option
@label_option
@chat_option
@json_option
def score(
    prompt: str | None,
    responses: tuple[str, ...],
    pairs_file: Path | None,
    task_folder: Path | None,
    judge_source: str | None,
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
    if judge_source is not None:
        judge = open_judge(judge_source, label)
    elif task_folder is not None:
        judge = open_judge(load_task(task_folder).judge, label)
    else:
        raise click.UsageError("Give --judge or --task.")

    with blaming(pairs_file or "score"), progress_bar() as progress:
        scores = judge.score([as_prompt(text, chat) for text in prompts], texts, progress).tolist()
    rows = zip(prompts, texts, scores, strict=True)
    if as_json:
        pairs = [{"prompt": asked, "response": text, "score": value} for asked, text, value in rows]
        print_json({"format_version": 1, "scores": pairs})
    elif pairs_file is not None:
        cells = [(prompt_text(asked), text, f"{value:.3f}") for asked, text, value in rows]
        print_table(["Prompt", "Response", "Score"], cells)
    else:
        cells = [(text, f"{value:.3f}", f"{value - scores[0]:+.3f}") for _, text, value in rows]
        print_table(["Response", "Score", "Above the first"], cells)
