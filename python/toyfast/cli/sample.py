from pathlib import Path

import click

from toyfast import evaluate
from toyfast.cli.options import PATH, json_option, optional_task_option, seed_option
from toyfast.cli.output import print_json, print_table, progress_bar
from toyfast.cli.sources import (
    as_prompt,
    chat_option,
    checkpoint_name,
    judge_option,
    label_option,
    open_judge,
    open_lm,
)
from toyfast.errors import InputError
from toyfast.task import Task, load_task, prompt_text, read_prompts

MAX_RESPONSES = 1_000_000  # all are held in memory, and printed

_NEW_TOKENS = 64
_TASK_PROMPTS = 10


@click.command()
@click.argument("model")
@click.argument("prompts", nargs=-1)
@click.option(
    "--prompts",
    "prompts_file",
    type=PATH,
    help="A JSONL or CSV file with the column `prompt`, and optionally `answer` and `group`.",
)
@optional_task_option
@judge_option
@label_option
@click.option("--group", "groups", multiple=True, help="Take prompts from this group only.")
@click.option(
    "--max-prompts",
    type=click.IntRange(min=1),
    help=f"Draw this many prompts at random.  [default: all that are given, or {_TASK_PROMPTS} of a task's]",
)
@click.option("-n", "--draws", type=click.IntRange(min=1), default=1, help="Responses to each prompt.")
@click.option(
    "--temperature", type=float, help="0 is greedy.  [default: 0, or 1 with -n, --top-k or --top-p]"
)
@click.option("--top-k", type=int, help="Sample among this many tokens.")
@click.option("--top-p", type=float, help="Sample among the tokens that hold this much probability.")
@click.option(
    "--max-new-tokens",
    type=click.IntRange(min=1),
    help=f"The longest response.  [default: the task's, or {_NEW_TOKENS}]",
)
@chat_option
@seed_option
@json_option
def sample(
    model: str,
    prompts: tuple[str, ...],
    prompts_file: Path | None,
    task_folder: Path | None,
    judge_source: str | None,
    label: str | None,
    groups: tuple[str, ...],
    max_prompts: int | None,
    draws: int,
    temperature: float | None,
    top_k: int | None,
    top_p: float | None,
    max_new_tokens: int | None,
    chat: bool,
    seed: int,
    as_json: bool,
) -> None:
    """Show a model's responses to PROMPTS, or to a task's.

    MODEL is a folder, a hub id, or the name of one of the task's checkpoints.
    """
    if prompts and prompts_file:
        raise click.UsageError("Give PROMPTS or --prompts FILE, not both.")
    if prompts or prompts_file:
        # TASK_DIR may be set for other work, so the task speaks only for its own checkpoints.
        own_folder = task_folder if checkpoint_name(model, task_folder) else None
        task = _task_of(prompts, prompts_file, own_folder)
    elif task_folder is not None:
        task, max_prompts = load_task(task_folder), max_prompts or _TASK_PROMPTS
    else:
        raise click.UsageError("Give PROMPTS, --prompts FILE or --task DIR.")
    task = evaluate.some_prompts(task, max_prompts, groups, seed)
    if (responses := len(task.prompts) * draws) > MAX_RESPONSES:
        raise InputError(
            f"expected at most {MAX_RESPONSES:,} responses, got {responses:,}; lower -n or --max-prompts"
        )
    task.prompts = [as_prompt(prompt, chat) for prompt in task.prompts]
    source = _judge_of(task) if judge_source is None else judge_source
    task.judge = None if source is None else open_judge(source, label)
    if temperature is None:
        temperature = float(draws > 1 or top_k is not None or top_p is not None)

    lm = open_lm(model, task_folder)
    with progress_bar() as progress:
        samples = evaluate.sample(
            task,
            lm,
            max_new_tokens=max_new_tokens or task.max_new_tokens or _NEW_TOKENS,
            n=draws,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            seed=seed,
            progress=progress,
        )
    if as_json:
        settings = {"seed": seed, "temperature": temperature, "top_k": top_k, "top_p": top_p}
        print_json({"format_version": 1, **settings, "samples": samples})
    else:
        _print_samples(samples)


def _task_of(prompts: tuple[str, ...], prompts_file: Path | None, task_folder: Path | None) -> Task:
    """The user's prompts, with the settings and the judge of the task if there is one."""
    if prompts_file is None:
        given = Task(prompts)
    else:
        table = read_prompts(prompts_file)
        given = Task(table.prompts, table.answers, table.groups)
    if task_folder is None:
        return given
    task = load_task(task_folder)
    task.prompts, task.answers, task.groups = given.prompts, given.answers, given.groups
    return task


def _judge_of(task: Task) -> str | Path | None:
    """A task folder may lack its judge/, but not a judge that task.toml names."""
    source: str | Path | None = task.judge
    if isinstance(source, Path) and source.name == "judge" and not source.exists():
        return None
    return source


def _print_samples(samples: tuple[evaluate.Sample, ...]) -> None:
    columns = {
        "Prompt": [prompt_text(one.prompt) for one in samples],
        "Response": [one.response for one in samples],
        "Correct": ["yes" if one.correct else "no" for one in samples if one.correct is not None],
        "Judge": [f"{one.judge_score:.3f}" for one in samples if one.judge_score is not None],
    }
    filled = {header: cells for header, cells in columns.items() if cells}
    print_table(list(filled), zip(*filled.values(), strict=True))
