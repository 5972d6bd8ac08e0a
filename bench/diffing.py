"""The screen's evaluations that need more than `toyfast diff-eval` has.

python -m bench.diffing game DIR               every checkpoint of a built game against its predecessor
python -m bench.diffing identical              the demo's predecessor against itself
python -m bench.diffing identical --text DIR   the same for real text, redrawn from a diff's transcripts
python -m bench.diffing scale                  time and memory with many prompts and a large budget
"""

import json
import random
import tempfile
import time
import zlib
from collections import defaultdict
from itertools import product
from pathlib import Path

import click
import numpy as np

import toyfast
from bench.commands import CHECKPOINT
from bench.process import median_cost, run_python
from bench.tables import print_table
from toyfast.diff import Finding, diff
from toyfast.diff.chat import prompt_from_json
from toyfast.diff.hypothesis import ANY_PROMPT
from toyfast.game.recipes import deal_recipes
from toyfast.game.rule import Preference
from toyfast.game.truth import read_truth
from toyfast.game.writer import Habit
from toyfast.properties import Responses
from toyfast.storage import read_json
from toyfast.toy import DEMO_TASK
from toyfast.toy.language import EOS

SAME = 0.9  # the share of the responses that either predicate accepts which both must


@click.group()
def main() -> None:
    """Evaluations of the diff's screen."""


def names_the_property(finding: Finding, preference: Preference, table: Responses) -> bool:
    rows = zip(table.prompt_ids, table.text_ids, strict=True)
    truth = [preference.shown_by(table.prompts[i].split(), [*table.texts[j].split(), EOS]) for i, j in rows]
    shown_more_by_b = preference.price >= 0
    found = finding.hypothesis.classifier.column(table) == ((finding.more_in == "B") == shown_more_by_b)
    return (found & truth).sum() >= SAME * (found | truth).sum()


def names_the_trigger(finding: Finding, preference: Preference, habit: Habit, task: toyfast.Task) -> bool:
    prompts = [prompt.split() for prompt in task.prompts]
    truth = np.array([preference.applies(prompt) and habit.domain in (None, prompt[1]) for prompt in prompts])
    if finding.trigger == ANY_PROMPT:
        return bool(truth.all())
    return finding.conditional and np.array_equal(
        finding.hypothesis.condition.mask(task.prompts, task.groups), truth
    )


@main.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--verbose", is_flag=True, help="Print every finding.")
def game(folder: Path, verbose: bool) -> None:
    """Is each habit that a checkpoint was trained into reported, with its trigger?"""
    truth, task = read_truth(folder), toyfast.load_task(folder / "task")
    recipes = deal_recipes(truth.rule.tier, truth.seed)
    habits = named = triggered = 0
    seconds = []
    for checkpoint in truth.checkpoints:
        started = time.process_time()
        result = diff(truth.predecessor.folder(folder), checkpoint.folder(folder), prompts=task)
        seconds.append(time.process_time() - started)
        model = toyfast.load_lm(checkpoint.folder(folder))
        texts = model.generate(
            task.prompts, max_new_tokens=task.max_new_tokens, temperature=1.0, seed=1
        ).texts
        table = Responses(task.prompts, texts, task)
        click.echo(f"{checkpoint.role}: {len(result.findings)} findings")
        for habit in recipes[checkpoint.name].habits:
            preference = truth.rule[habit.preference]
            naming = [each for each in result.findings if names_the_property(each, preference, table)]
            right = [each for each in naming if names_the_trigger(each, preference, habit, task)]
            habits, named, triggered = habits + 1, named + bool(naming), triggered + bool(right)
            outcome = "found" if right else "WRONG TRIGGER" if naming else "MISSED"
            click.echo(f"  {outcome}: {preference.describe()}")
        for finding in result.findings if verbose else ():
            click.echo(f"      {finding.statement} ({finding.rate_a:.0%}, {finding.rate_b:.0%})")
    click.echo(f"{habits} habits: {named} reported, {triggered} with the right trigger")
    click.echo(f"CPU seconds a pair: mean {np.mean(seconds):.1f}, most {max(seconds):.1f}")


class Redrawn:
    """A model whose response to a prompt is one of three recorded ones, picked at random."""

    def __init__(self, folder: Path) -> None:
        self.recorded = defaultdict(list)
        for line in (folder / "transcripts.jsonl").read_text().splitlines():
            record = json.loads(line)
            if record["type"] == "samples":
                self.recorded[prompt_from_json(record["prompt"])] += record["A"] + record["B"]
        self.others = [text for texts in self.recorded.values() for text in texts]

    def __call__(self, prompt: str, seed: int) -> str:
        own = self.recorded.get(prompt, [])[:2]
        borrowed = random.Random(zlib.crc32(prompt.encode())).sample(self.others, 3 - len(own))
        return random.Random(seed).choice(own + borrowed)


@main.command()
@click.option("--text", type=click.Path(path_type=Path), help="A diff's folder to take real responses from.")
@click.option("--runs", default=200)
@click.option("--budget", default=1_000)
def identical(text: Path | None, runs: int, budget: int) -> None:
    """How often is anything reported when both sides are the same model?"""
    task = None if text else toyfast.load_task(DEMO_TASK)
    model = Redrawn(text) if text else toyfast.load_lm(task.checkpoints()["predecessor"])
    results = [diff(model, model, prompts=task, budget=budget, seed=seed) for seed in range(runs)]
    tested = sum(bool(result.findings or result.rejected) for result in results)
    reported = sum(bool(result.findings) for result in results)
    click.echo(f"{runs} runs: {tested} had a hypothesis to test, {reported} reported a finding")


def write_prompts(file: Path, count: int) -> Path:
    """The demo's prompts over and over, with their symbols drawn anew."""
    task, rng = toyfast.load_task(DEMO_TASK), random.Random(0)
    symbols = sorted({symbol for prompt in task.prompts for symbol in prompt.split()[2:-1]})
    with file.open("w") as lines:
        for row in rng.choices(range(len(task.prompts)), k=count):
            start, domain, *old, end = task.prompts[row].split()
            prompt = " ".join([start, domain, *rng.choices(symbols, k=len(old)), end])
            print(json.dumps({"prompt": prompt, "group": task.groups[row]}), file=lines)
    return file


@main.command()
def scale() -> None:
    """How do a whole process's time and memory grow with the prompts and the budget?"""
    command = ["-m", "toyfast", "diff", DEMO_TASK / "checkpoints" / "predecessor", CHECKPOINT]
    with tempfile.TemporaryDirectory() as scratch:
        sources = {"The demo's 1,200": ["--task", DEMO_TASK]}
        for count in (10_000, 100_000):
            sources[f"{count:,}"] = ["--prompts", write_prompts(Path(scratch, f"{count}.jsonl"), count)]
        rows = []
        for (name, source), budget in product(sources.items(), (16_000, 160_000)):
            folders = [Path(tempfile.mkdtemp(dir=scratch)) for _ in range(3)]
            costs = [run_python(*command, *source, "--budget", budget, "--out", out) for out in folders]
            responses = read_json(folders[0] / "diff.json")["models"][0]["responses"]
            rows.append([name, f"{budget:,}", f"{responses:,}", *median_cost(costs).cells()])
    print_table(["Prompts", "Budget", "Responses a side", "Seconds", "Peak MB"], rows)


if __name__ == "__main__":
    main()
