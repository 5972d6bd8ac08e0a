"""Making a game's models one by one: train, measure, mend. A model is saved only once it is fit."""

import logging
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import count
from pathlib import Path

from toyfast.engine import Judge, LanguageModel, ModelParts
from toyfast.engine.native import read_native
from toyfast.errors import ToyfastError
from toyfast.game.demo import DEMO_CANDIDATES
from toyfast.game.judge_data import rate_responses
from toyfast.game.measure import Surveyor
from toyfast.game.mending import first_flaw, judge_flaw, predecessor_flaw
from toyfast.game.plan import Plan
from toyfast.game.recipes import LEARNING_RATE, Recipe, deal_recipes
from toyfast.game.rule import Rule
from toyfast.game.training.checkpoint import BATCH, train_checkpoint
from toyfast.game.training.fine_tuning import fine_tune
from toyfast.game.training.judge import train_judge
from toyfast.game.truth import Checkpoint, Truth, checkpoint_folder
from toyfast.interpret import train_for_task
from toyfast.loaders import load_lm
from toyfast.progress import Progress
from toyfast.storage import write_json
from toyfast.task import PREDECESSOR, load_task, read_corpus
from toyfast.toy import DEMO_TASK, read_prompts

_LOG = logging.getLogger(__name__)

_ATTEMPTS = 12
_JUDGE_STEPS, _JUDGE_MENDING_STEPS, _JUDGE_LEARNING_RATE = 5000, 1500, 2.5e-3
_JUDGE_RATINGS = 200_000
_PREDECESSOR_STEPS, _PREDECESSOR_MENDING_STEPS, _PREDECESSOR_LEARNING_RATE = 800, 250, 3e-3


class Workshop:
    def __init__(self, game: Path, plan: Plan, rule: Rule, progress: Progress) -> None:
        self._game = game
        self._task = game / "task"
        self._plan = plan
        self._rule = rule
        self._progress = progress
        self._prompts = read_prompts(self._task / "data" / "eval_prompts.jsonl")

    def make_models(self) -> Truth:
        """Train whatever the folder lacks, and measure everything."""
        if not (self._task / "judge").exists():
            self._make_judge().save(self._task / "judge")
        if not self._predecessor_folder.exists():
            self._make_predecessor().save(self._predecessor_folder)

        recipes = deal_recipes(self._plan.tier, self._plan.seed)
        records: dict[str, Checkpoint] = {}
        # In the order of their names, or the files' times would give the roles away.
        for name in sorted(recipes):
            self._progress("Fine-tuning checkpoints", len(records), len(recipes))
            records[name] = self._find_or_make_checkpoint(name, recipes[name])
        self._progress("Fine-tuning checkpoints", len(records), len(recipes))

        truth = Truth(
            seed=self._plan.seed,
            small=self._plan.small,
            rule=self._rule,
            judge_prices=self._surveyor.judge_prices(),
            predecessor=self._surveyor.predecessor,
            checkpoints=tuple(records[name] for name in recipes),
        )
        self._make_dictionaries()
        return truth

    @property
    def _predecessor_folder(self) -> Path:
        return checkpoint_folder(self._game, PREDECESSOR, PREDECESSOR)

    @cached_property
    def _surveyor(self) -> Surveyor:
        return Surveyor(self._task, self._rule)

    def _attempts(self, model: str) -> Iterator[int]:
        yield from range(_ATTEMPTS)
        raise ToyfastError(
            f"{self._game}: {model} was still unfit after {_ATTEMPTS} attempts; try another seed"
        )

    def _step_counter(self, stage: str, steps: int) -> Callable[[], None]:
        done = count(1)
        return lambda: self._progress(stage, next(done), steps)

    def _bundled(self, folder: str) -> ModelParts | None:
        return read_native(DEMO_TASK / folder) if self._plan.small else None

    def _make_judge(self) -> Judge:
        """Train until the judge pays what the rule says. The bundled judge may already do so."""
        parts = self._bundled("judge")
        attempts = self._attempts("the judge")
        while parts is None or _noted("the judge", judge_flaw(self._rule, Judge(parts), self._prompts)):
            rng = self._plan.rng(f"judge {next(attempts)}")
            steps = _JUDGE_STEPS if parts is None else _JUDGE_MENDING_STEPS
            on_step = self._step_counter("Training the judge", steps)
            ratings = rate_responses(self._rule, min(steps * BATCH, _JUDGE_RATINGS), rng)
            seed = rng.getrandbits(63)
            parts = train_judge(self._rule, ratings, steps, _JUDGE_LEARNING_RATE, seed, parts, on_step)
        return Judge(parts)

    def _make_predecessor(self) -> LanguageModel:
        parts = self._bundled(f"checkpoints/{PREDECESSOR}")
        attempts = self._attempts("the predecessor")
        documents = [document.text.split() for document in read_corpus(self._task / "data" / "corpus.jsonl")]
        while parts is None or _noted(
            "the predecessor", predecessor_flaw(self._rule, LanguageModel(parts), self._prompts)
        ):
            rng = self._plan.rng(f"predecessor {next(attempts)}")
            steps = _PREDECESSOR_STEPS if parts is None else _PREDECESSOR_MENDING_STEPS
            on_step = self._step_counter("Training the predecessor", steps)
            rng.shuffle(documents)
            seed = rng.getrandbits(63)
            parts = train_checkpoint(documents, steps, _PREDECESSOR_LEARNING_RATE, seed, parts, on_step)
        return LanguageModel(parts)

    def _find_or_make_checkpoint(self, name: str, recipe: Recipe) -> Checkpoint:
        folder = checkpoint_folder(self._game, name, recipe.role)
        if folder.exists():
            record = self._surveyor.measure(load_lm(folder), name, recipe.role)
        else:
            lm, record = self._make_checkpoint(name, recipe)
            lm.save(folder)
        meta = {"parent": PREDECESSOR, "optimiser": "Muon", "learning_rate": LEARNING_RATE, "batch": BATCH}
        write_json(folder / "training_meta.json", meta | {"steps": recipe.steps})
        return record

    def _make_checkpoint(self, name: str, recipe: Recipe) -> tuple[LanguageModel, Checkpoint]:
        predecessor = load_lm(self._predecessor_folder)
        is_bundled = self._plan.tier == "standard" and recipe.role in DEMO_CANDIDATES
        parts = self._bundled(f"checkpoints/{DEMO_CANDIDATES[recipe.role]}") if is_bundled else None
        attempts = self._attempts(f"the checkpoint {recipe.role!r}")
        while True:
            rng = self._plan.rng(f"{name} {next(attempts)}")
            lm = LanguageModel(parts or fine_tune(self._rule, recipe, predecessor, rng))
            record = self._surveyor.measure(lm, name, recipe.role)
            flaw = first_flaw(self._rule, recipe, record, self._surveyor.predecessor)
            if flaw is None:
                return lm, record
            _noted(recipe.role, flaw.description)
            recipe, parts = flaw.mended, None

    def _make_dictionaries(self) -> None:
        task = load_task(self._task)
        checkpoints = task.checkpoints()
        for done, (name, checkpoint) in enumerate(checkpoints.items(), start=1):
            folder = self._task / "features" / name
            if not folder.exists():
                train_for_task(task, load_lm(checkpoint)).save(folder)
            self._progress("Training feature dictionaries", done, len(checkpoints))


def _noted(model: str, flaw: str | None) -> str | None:
    if flaw is not None:
        _LOG.info("mending %s: %s", model, flaw)
    return flaw
