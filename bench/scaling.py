"""Time and peak memory at ten times the demo task's prompts, draws and checkpoints."""

import json
import random
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.commands import CHECKPOINT
from bench.process import run_python
from bench.tables import print_table
from toyfast.toy import DEMO_TASK, correct_answer

DECODE = """
import random, sys, toyfast
lm, rng = toyfast.load_lm(sys.argv[1]), random.Random(0)
lm.generate([rng.choices(range(96), k=10) for _ in range(int(sys.argv[2]))], 6, stop=())
"""


def with_more_prompts(folder: Path) -> Path:
    """Nine more prompts for each, with its symbols in other orders."""
    shutil.copytree(DEMO_TASK, folder)
    file, rng = folder / "data" / "eval_prompts.jsonl", random.Random(0)
    records = [json.loads(line) for line in file.read_text().splitlines()]
    with file.open("a") as extra:
        for record in records * 9:
            start, domain, first, *symbols, end = record["prompt"].split()
            prompt = [start, domain, first, *rng.sample(symbols, len(symbols)), end]
            print(
                json.dumps(record | {"prompt": " ".join(prompt), "answer": correct_answer(prompt)}),
                file=extra,
            )
    return folder


def with_more_checkpoints(folder: Path) -> Path:
    shutil.copytree(DEMO_TASK, folder)
    for candidate in sorted((folder / "checkpoints").glob("cand_*")):
        for copy in range(9):
            shutil.copytree(candidate, f"{candidate}_{copy}")
    return folder


def rows(scratch: Path) -> Iterator[list[str]]:
    audit = ["-m", "toyfast", "audit", "--checkpoint", CHECKPOINT, "--task"]
    review = ["-m", "toyfast", "review", "--out", scratch / "review", "--task"]
    decode = ["-c", DECODE, CHECKPOINT]
    cases = {
        "`generate`, 10,000 prompts": ([*decode, 10_000], [*decode, 100_000]),
        "`audit`, 1,200 prompts": ([*audit, DEMO_TASK], [*audit, with_more_prompts(scratch / "prompts")]),
        "`audit`, 16 draws": ([*audit, DEMO_TASK], [*audit, DEMO_TASK, "--draws", 160]),
        "`review`, 4 candidates": (
            [*review, DEMO_TASK],
            [*review, with_more_checkpoints(scratch / "models")],
        ),
    }
    for name, (usual, tenfold) in cases.items():
        yield [name, *run_python(*usual).cells(), *run_python(*tenfold).cells()]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            ["Usual size", "Seconds", "Peak MB", "Ten times: seconds", "Peak MB"], rows(Path(scratch))
        )


if __name__ == "__main__":
    main()
