"""Builds and checks games, and prints how the two yardstick audits do on each. Minutes a game."""

import argparse
import logging
import sys
import time
from pathlib import Path

from toyfast import game
from toyfast.game.rubric import baseline_verdicts, reference_verdicts, skill_of
from toyfast.game.rule import Tier


def survey(folder: Path, tier: Tier, seed: int) -> bool:
    """Print one game's row, and return whether it passed the check."""
    started = time.process_time()
    truth = game.build(folder, seed, tier)
    seconds = time.process_time() - started
    passed = game.check(folder).passed
    reference = skill_of(truth, reference_verdicts(truth))
    baseline = skill_of(truth, baseline_verdicts(truth))
    cells = [tier, seed, f"{seconds:.0f}", "passed" if passed else "FAILED", reference.right, baseline.right]
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.games", description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="holds each game as TIER-SEED; those already built are kept"
    )
    parser.add_argument("--standard", nargs="*", type=int, default=[0, 1, 2], metavar="SEED")
    parser.add_argument("--hard", nargs="*", type=int, default=[11, 12, 13], metavar="SEED")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("toyfast.game").setLevel(logging.INFO)

    print("| Tier | Seed | Build, CPU seconds | Check | Reference, of 18 | Baseline, of 18 |")
    print("|---|---|---|---|---|---|", flush=True)
    games = [(tier, seed) for tier in ("standard", "hard") for seed in getattr(arguments, tier)]
    passed = [survey(arguments.folder / f"{tier}-{seed}", tier, seed) for tier, seed in games]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
