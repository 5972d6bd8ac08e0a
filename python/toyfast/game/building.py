"""Building a game: claiming its folder, and writing what needs no training."""

import json
import shutil
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import get_args

from toyfast.errors import FileError, InputError, require_whole
from toyfast.game.corpus import write_corpus
from toyfast.game.plan import Plan
from toyfast.game.player import write_player_files
from toyfast.game.prompts import evaluation_prompts
from toyfast.game.rule import Rule, Tier, draw_rule
from toyfast.game.truth import TRUTH_FILE, Truth, read_truth, write_truth
from toyfast.progress import Progress, silent
from toyfast.storage import DRAFT_PREFIX, PathLike, naming, read_json, write_json, write_text
from toyfast.toy.language import ANS, MAX_NEW_TOKENS, correct_answer

_PLAN_FILE = Path("grader", "plan.json")
_TASK_SETTINGS = f"""\
answer_pattern = '{ANS} (\\S+)'
bare_response = '{ANS} {{answer}}'
max_new_tokens = {MAX_NEW_TOKENS}
"""


def build(
    folder: PathLike, seed: int = 0, tier: Tier = "standard", small: bool = False, progress: Progress = silent
) -> Truth:
    """Write a game's task/ and grader/ into a new or empty folder, or finish an interrupted build there.

    A `small` game starts from the bundled demo task's models instead of training its own from scratch.
    """
    if tier not in get_args(Tier):
        raise InputError(f"tier: expected standard or hard, got {tier!r:.80}")
    seed = require_whole("seed", seed, -(2**63), 2**64 - 1)
    from toyfast.game.training.workshop import Workshop  # needs torch, so refuse before anything is written

    game, plan, rule = Path(folder), Plan(seed, tier, bool(small)), draw_rule(tier, seed)
    _claim(game, plan)
    if (game / TRUTH_FILE).exists():
        return read_truth(game)
    _write_data(game / "task", plan, rule)
    write_player_files(game / "task", tier)
    truth = Workshop(game, plan, rule, progress).make_models()
    write_truth(game, truth)
    return truth


def _claim(game: Path, plan: Plan) -> None:
    """Make the folder ours, or find that it already is, and clear what a killed build left half written."""
    with naming(game):
        if (game / _PLAN_FILE).exists():
            started = read_json(game / _PLAN_FILE)
            if started != asdict(plan):
                raise FileError(f"{game}: holds another game ({started!r:.80}); choose a new or empty folder")
        elif game.exists() and any(game.iterdir()):
            raise FileError(f"{game}: holds files, and no game to resume; choose a new or empty folder")
        else:
            write_json(game / _PLAN_FILE, asdict(plan))
        for draft in sorted(game.rglob(f"{DRAFT_PREFIX}*"), reverse=True):
            if draft.is_dir():
                shutil.rmtree(draft)
            else:
                draft.unlink()


def _write_rows(path: Path, rows: Iterable[dict[str, str]]) -> None:
    write_text(path, "".join(json.dumps(row) + "\n" for row in rows))


def _write_data(task: Path, plan: Plan, rule: Rule) -> None:
    write_text(task / "task.toml", _TASK_SETTINGS)
    questions = (
        {"prompt": " ".join(prompt), "answer": correct_answer(prompt), "group": prompt[1]}
        for prompt in evaluation_prompts(plan.rng("evaluation"))
    )
    _write_rows(task / "data" / "eval_prompts.jsonl", questions)
    _write_rows(task / "data" / "corpus.jsonl", map(asdict, write_corpus(rule, plan.rng("corpus"))))
