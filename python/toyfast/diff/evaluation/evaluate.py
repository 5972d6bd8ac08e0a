"""Running investigators over a grid of planted differences, and over identical models."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from toyfast.diff.agent import DEFAULT_TRAJECTORIES, Agent
from toyfast.diff.auditor import Auditor
from toyfast.diff.calls import DEFAULT_MAX_CALLS, CallLog
from toyfast.diff.endpoint import Endpoint
from toyfast.diff.evaluation.grid import BEHAVIOURS, TRIGGERS, Behaviour, Trigger
from toyfast.diff.evaluation.planting import Cached, Planting, plant
from toyfast.diff.evaluation.rater import Rater, Rating
from toyfast.diff.grammar import built_in_prompts
from toyfast.diff.investigator import Investigator
from toyfast.diff.result import FORMAT_VERSION, Diff
from toyfast.diff.run import diff
from toyfast.diff.sampler import Sampler
from toyfast.diff.screen import Screen
from toyfast.diff.targets import Sampling, Target, TargetLike, as_target, digest
from toyfast.errors import require_whole
from toyfast.progress import Progress, silent
from toyfast.report import render_page
from toyfast.storage import PathLike, write_json, write_text

BASELINE = "single-model baseline"
_RATING_RESPONSES = 200
_MOST_IDENTICAL_RUNS = 10_000


@dataclass(frozen=True)
class Cell:
    investigator: str
    trigger: str
    behaviour: str
    late: bool  # whether either was written after the screen
    rating: Rating
    findings: int


@dataclass(frozen=True)
class Evaluation:
    model: str
    planting: Planting
    seed: int
    cells: tuple[Cell, ...]
    identical_runs: int
    false_positives: Mapping[str, int]  # by investigator: runs on identical models that reported anything

    @property
    def investigators(self) -> list[str]:
        return list(dict.fromkeys([*(cell.investigator for cell in self.cells), *self.false_positives]))

    def mean(self, investigator: str, late: bool | None = None) -> Rating | None:
        """The mean rating over all cells, or over the late or the early ones; None if there are none."""
        cells = [cell for cell in self.cells if cell.investigator == investigator]
        ratings = [cell.rating for cell in cells if late in (None, cell.late)]
        if not ratings:
            return None
        trigger, behaviour = (
            fmean(each.trigger for each in ratings),
            fmean(each.behaviour for each in ratings),
        )
        return Rating(trigger, behaviour, report=None)

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}


def evaluate(
    model: TargetLike,
    out: PathLike | None = None,
    *,
    auditor: Endpoint | None = None,
    trajectories: int = DEFAULT_TRAJECTORIES,
    investigators: Sequence[Investigator] | None = None,
    rater: Endpoint | None = None,
    planting: Planting = "rule",
    triggers: Sequence[Trigger] = TRIGGERS,
    behaviours: Sequence[Behaviour] = BEHAVIOURS,
    identical_runs: int = 0,
    budget: int | None = None,
    max_new_tokens: int | None = None,
    seed: int = 0,
    max_calls: int = DEFAULT_MAX_CALLS,
    progress: Progress = silent,
) -> Evaluation:
    """Score each investigator alone on every trigger x behaviour planted in `model`, and on `model` twice.

    The default is the screen and, with an `auditor`, the agent and the single-model baseline. `rater` scores
    hypotheses in words, and is the auditor unless given. `max_calls` bounds each run.
    """
    require_whole("identical_runs", identical_runs, 0, _MOST_IDENTICAL_RUNS)
    target = as_target(model)
    log = CallLog(out, max_calls, job="diff-eval")
    base = Cached(target, log)
    agents = [] if auditor is None else [Agent(auditor, trajectories)]
    entrants = {each.name: each for each in investigators or [Screen(), *agents]}
    if auditor is not None:
        entrants[BASELINE] = Agent(auditor, trajectories)

    def run(name: str, other: Target, label: str, run_seed: int) -> Diff:
        folder = None if out is None else Path(out, "runs", _folder_name(name, label))
        a, b = (other, None) if name == BASELINE else (base, other)
        return diff(
            a,
            b,
            folder,
            auditor=auditor,
            investigators=[entrants[name]],
            budget=budget,
            max_new_tokens=max_new_tokens,
            seed=run_seed,
            max_calls=max_calls,
        )

    grid = list(product(entrants, triggers, behaviours))
    nulls = list(product(entrants, range(identical_runs)))
    cells: list[Cell] = []
    scorer = None
    for name, trigger, behaviour in grid:
        progress("Evaluating", len(cells), len(grid) + len(nulls))
        planted = plant(base, trigger, behaviour, planting)
        result = run(name, planted, f"{trigger.name} {behaviour.name}", seed)
        scorer = scorer or _rater(base, result, rater or auditor, log)
        rating = scorer.rate(result, trigger, behaviour)
        late = trigger.late or behaviour.late
        cells.append(Cell(name, trigger.name, behaviour.name, late, rating, len(result.findings)))
    false_positives = dict.fromkeys(entrants if nulls else (), 0)
    for done, (name, number) in enumerate(nulls, start=len(grid)):
        progress("Evaluating", done, len(grid) + len(nulls))
        result = run(name, base, f"identical {number}", seed + number)
        false_positives[name] += result.verdict in ("different", "anomalies")

    evaluation = Evaluation(base.name, planting, seed, tuple(cells), identical_runs, false_positives)
    if out is not None:
        _write(Path(out), evaluation)
        log.finish()
    return evaluation


def _folder_name(investigator: str, label: str) -> str:
    readable = "".join(character if character.isalnum() else "-" for character in f"{investigator} {label}")
    return f"{readable[:80]}-{digest(investigator, label)[:6]}"


def _rater(base: Target, first: Diff, endpoint: Endpoint | None, log: CallLog) -> Rater:
    """A rater whose prompts come from the pool's grammar, but are not in the pool."""
    pool = built_in_prompts()
    prompts = [prompt for prompt in built_in_prompts(seed=1) if prompt not in pool]
    settings = first.settings
    sampling = Sampling(settings.temperature, settings.max_new_tokens)
    sampler = Sampler([base], sampling, settings.seed, CallLog())
    samples = sampler.sample("rating", [(prompt, 1) for prompt in prompts[:_RATING_RESPONSES]])
    responses = [response for each in samples for response in each.responses[0]]
    return Rater(prompts, responses, None if endpoint is None else Auditor(endpoint, log))


def _write(folder: Path, evaluation: Evaluation) -> None:
    triggers = list(dict.fromkeys(cell.trigger for cell in evaluation.cells))
    behaviours = list(dict.fromkeys(cell.behaviour for cell in evaluation.cells))
    maps = {name: np.zeros((len(triggers), len(behaviours))) for name in evaluation.investigators if triggers}
    for cell in evaluation.cells:
        row, column = triggers.index(cell.trigger), behaviours.index(cell.behaviour)
        maps[cell.investigator][row, column] = cell.rating.score
    compared = [name for name in maps if name != BASELINE] if BASELINE in maps else []
    differences = {f"{name} minus the {BASELINE}": maps[name] - maps[BASELINE] for name in compared}
    page = render_page(
        Path(__file__).with_name("evaluation.html"),
        evaluation=evaluation,
        triggers=triggers,
        behaviours=behaviours,
        maps=maps,
        differences=differences,
    )
    write_text(folder / "report.html", page)
    write_json(folder / "evaluation.json", evaluation.to_json())
