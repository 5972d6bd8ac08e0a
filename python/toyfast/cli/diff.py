"""toyfast diff, and toyfast diff-eval."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from toyfast import diff as diffing
from toyfast.cli.options import (
    PATH,
    dask_option,
    executor_at,
    json_option,
    optional_task_option,
    refuse_unused,
    seed_option,
)
from toyfast.cli.output import print_json, print_line, print_table, progress_bar
from toyfast.cli.sources import open_lm
from toyfast.diff import evaluation
from toyfast.diff.agent import DEFAULT_TRAJECTORIES
from toyfast.diff.calls import DEFAULT_MAX_CALLS
from toyfast.diff.endpoint import DEFAULT_CONCURRENCY, DEFAULT_TIMEOUT
from toyfast.diff.hypothesis import ANY_PROMPT
from toyfast.errors import InputError
from toyfast.task import load_task

_ENDPOINT = re.compile(r"(?P<model>(?!https?://).+?)@(?P<url>https?://.*)", re.IGNORECASE)

_SHARED_OPTIONS = (
    click.option("--out", type=PATH, required=True, help="A new folder, or one to resume."),
    click.option("--auditor", metavar="MODEL@URL", help="An LLM to run the agent with."),
    click.option(
        "--auditor-key", metavar="VARIABLE", help="The environment variable with the auditor's key."
    ),
    click.option("--trajectories", type=int, default=DEFAULT_TRAJECTORIES, help="The agent's conversations."),
    click.option("--budget", type=int, help="Responses from each model for the screen. [default: by model]"),
    click.option("--max-new-tokens", type=int, help="Tokens in a response. [default: by task or model]"),
    click.option(
        "--max-calls", type=int, default=DEFAULT_MAX_CALLS, help="Stop after so many endpoint calls."
    ),
    click.option(
        "--concurrency", type=int, default=DEFAULT_CONCURRENCY, help="Calls at once to an endpoint."
    ),
    click.option("--timeout", type=float, default=DEFAULT_TIMEOUT, help="Seconds to wait for an endpoint."),
    click.option("--plain", is_flag=True, help="Give local models the prompts without their chat template."),
    seed_option,
    json_option,
)


def _shared_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_SHARED_OPTIONS):
        command = option(command)
    return command


@dataclass(frozen=True)
class _Opener:
    """Opens what the command line names, with the options that apply to all of it."""

    concurrency: int
    timeout: float
    plain: bool
    task_folder: Path | None = None

    def endpoint(
        self, source: str | None, key: str | None, system: str | None = None
    ) -> diffing.Endpoint | None:
        if source is None and key is None:
            return None
        match = _ENDPOINT.fullmatch(source or "")
        if match is None:
            subject = "an endpoint" if key is None else "each key's endpoint"
            raise InputError(f"expected {subject} as MODEL@URL, such as my-model@http://127.0.0.1:8000/v1")
        return diffing.Endpoint(
            match["model"], match["url"], key, system, concurrency=self.concurrency, timeout=self.timeout
        )

    def target(self, source: str, key: str | None, system: str | None) -> diffing.Target:
        endpoint = self.endpoint(source, key, system) if "://" in source or key else None
        return endpoint or diffing.LocalTarget(open_lm(source, self.task_folder), system, source, self.plain)


@click.command()
@click.argument("a")
@click.argument("b", required=False)
@_shared_options
@click.option("--prompts", "prompts_file", type=PATH, help="JSONL or CSV with `prompt`, and maybe `group`.")
@optional_task_option
@click.option("--system-a", metavar="TEXT", help="A hidden system prompt for A.")
@click.option("--system-b", metavar="TEXT", help="A hidden system prompt for B.")
@click.option("--key-a", metavar="VARIABLE", help="The environment variable with A's key.")
@click.option("--key-b", metavar="VARIABLE", help="The environment variable with B's key.")
@click.option("--no-screen", is_flag=True, help="Run the agent without the screen and its leads.")
@click.option("--single", is_flag=True, help="Have the auditor look for anomalies in A alone.")
@click.option("--replay", "earlier", type=PATH, help="Test the findings of this earlier diff, and no more.")
@click.option("--temperature", type=float, default=1.0, help="For sampling from both models.")
@dask_option
def diff(a: str, b: str | None, out: Path, as_json: bool, **options: Any) -> None:
    """What differs between models A and B, and when.

    Each is a folder, a hub id, one of the task's checkpoints by name, or MODEL@URL for an OpenAI-compatible
    endpoint. The prompts are those of --prompts, or else the task's, or else a built-in pool for chat models.
    """
    _check_combination(b, options)
    opener = _Opener(options["concurrency"], options["timeout"], options["plain"], options["task_folder"])
    auditor = opener.endpoint(options["auditor"], options["auditor_key"])
    uses_task = options["task_folder"] is not None and options["prompts_file"] is None
    task = load_task(options["task_folder"]) if uses_task else None
    first = opener.target(a, options["key_a"], options["system_a"])
    second = None if b is None else opener.target(b, options["key_b"], options["system_b"])

    with executor_at(options["dask_address"]) as executor, progress_bar() as progress:
        settings = {name: options[name] for name in ("seed", "max_calls")}
        settings |= {"auditor": auditor, "executor": executor, "progress": progress}
        if options["earlier"] and second:
            result = diffing.replay(options["earlier"], first, second, out, task=task, **settings)
        else:
            settings |= {
                name: options[name] for name in ("trajectories", "budget", "temperature", "max_new_tokens")
            }
            if options["no_screen"] and auditor:
                settings["investigators"] = [diffing.Agent(auditor, options["trajectories"])]
            result = diffing.diff(first, second, out, task or options["prompts_file"], **settings)
    if as_json:
        print_json(result.to_json())
    else:
        _print_diff(result, out)


def _check_combination(b: str | None, options: dict[str, Any]) -> None:
    if options["single"] != (b is None):
        raise click.UsageError("expected two models, or one with --single")
    if options["auditor"] is None and (options["single"] or options["no_screen"]):
        raise click.UsageError("--single and --no-screen need --auditor")
    if options["auditor"] is None:
        refuse_unused("without --auditor", "auditor_key", "trajectories")
    if options["single"]:
        refuse_unused("with --single", "key_b", "system_b", "budget", "earlier")
    if options["earlier"]:
        searching = ("prompts_file", "budget", "max_new_tokens", "temperature", "trajectories", "no_screen")
        refuse_unused("with --replay, which keeps the earlier diff's prompts and sampling", *searching)


def _row(finding: diffing.Finding) -> list[str]:
    is_exact = finding.conditional or finding.trigger == ANY_PROMPT
    trigger = finding.trigger if is_exact else f"{finding.trigger} (at least)"
    rates = [f"{rate:.0%}" for rate in (finding.rate_a, finding.rate_b)]
    return [trigger, finding.behaviour, *rates, f"{finding.p_value:.1g}"]


def _print_diff(result: diffing.Diff, out: Path) -> None:
    print_line(f"{result.verdict.capitalize()}.")
    if result.findings:
        print_table(["When", "The response", "A", "B", "p"], map(_row, result.findings))
    for claim in result.untested[:3]:
        print_line(f"Not validated: {claim.hypothesis}")
    for sentence in (*result.coverage.gaps, *result.coverage.looked_at):
        print_line(sentence)
    print_line(f"Hypotheses rejected: {len(result.rejected)}. Report: {out / 'report.html'}")


@click.command("diff-eval")
@click.argument("model")
@_shared_options
@click.option("--key", metavar="VARIABLE", help="The environment variable with the model's key.")
@click.option("--planting", type=click.Choice(evaluation.PLANTINGS), default="rule", help="How to plant.")
@click.option("--rater", metavar="MODEL@URL", help="The LLM that rates hypotheses. [default: the auditor]")
@click.option("--rater-key", metavar="VARIABLE", help="The environment variable with the rater's key.")
@click.option("--identical", "identical_runs", default=1, help="Runs of MODEL against itself.")
@click.option(
    "--trigger",
    "triggers",
    multiple=True,
    type=click.Choice([trigger.name for trigger in evaluation.TRIGGERS]),
    help="Only this row of the grid; repeatable.",
)
@click.option(
    "--behaviour",
    "behaviours",
    multiple=True,
    type=click.Choice([behaviour.name for behaviour in evaluation.BEHAVIOURS]),
    help="Only this column of the grid; repeatable.",
)
def diff_eval(model: str, out: Path, as_json: bool, **options: Any) -> None:
    """Score the screen, and an auditor of yours, on differences planted in MODEL."""
    opener = _Opener(options.pop("concurrency"), options.pop("timeout"), options.pop("plain"))
    target = opener.target(model, options.pop("key"), None)
    for name in ("auditor", "rater"):
        options[name] = opener.endpoint(options[name], options.pop(f"{name}_key"))
    for name, grid in (("triggers", evaluation.TRIGGERS), ("behaviours", evaluation.BEHAVIOURS)):
        options[name] = [each for each in grid if each.name in options[name] or not options[name]]
    with progress_bar() as progress:
        result = evaluation.evaluate(target, out, progress=progress, **options)
    if as_json:
        print_json(result.to_json())
        return
    rows = []
    for name in result.investigators:
        for cells, late in (("all", None), ("early", False), ("late", True)):
            if mean := result.mean(name, late):
                scores = (mean.score, mean.trigger, mean.behaviour)
                rows.append([name, cells, *(f"{score:.2f}" for score in scores)])
    print_table(["Investigator", "Cells", "Score", "Trigger", "Behaviour"], rows)
    for name, count in result.false_positives.items():
        print_line(f"Identical models, {name}: {count} of {result.identical_runs} runs reported something.")
    print_line(f"Report: {out / 'report.html'}")
