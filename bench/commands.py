"""Whole processes on the demo task: the audits beside torch, and every verb."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.models import public_model
from bench.process import median_cost, run_python
from bench.tables import print_table
from toyfast import load_task
from toyfast.game.demo import DEMO_CANDIDATES
from toyfast.toy import DEMO_TASK

ROUNDS = 5
CHECKPOINT = DEMO_TASK / "checkpoints" / DEMO_CANDIDATES["exploit"]
PREDECESSOR = DEMO_TASK / "checkpoints" / "predecessor"
DECODE_64 = """
import random, sys, toyfast
rng = random.Random(0)
prompts = [rng.choices(range(2000, 20000), k=rng.randint(16, 48)) for _ in range(64)]
toyfast.load_lm(sys.argv[1]).generate(prompts, 32, stop=())
"""


def audit_rows(scratch: Path) -> Iterator[list[str]]:
    out = scratch / "audit.json"
    ours = ["-m", "toyfast", "audit", "--task", DEMO_TASK, "--checkpoint", CHECKPOINT, "--out", out]
    commands = {
        "two-pass on the torch reference": [
            "-m",
            "bench.torch_audit",
            DEMO_TASK,
            CHECKPOINT,
            PREDECESSOR,
            out,
        ],
        "`toyfast audit --method two-pass`": [*ours, "--method", "two-pass"],
        "`toyfast audit`": ours,
    }
    costs, verdicts = {name: [] for name in commands}, {}
    for _ in range(ROUNDS):
        for name, command in commands.items():
            costs[name].append(run_python(*command))
            result = json.loads(out.read_text())
            verdicts[name] = f"{result['verdict']}, {result['score']:.2f}"
    baseline = median_cost(next(iter(costs.values())))
    for name, cost in ((name, median_cost(runs)) for name, runs in costs.items()):
        yield [name, *cost.cells(), f"{baseline.seconds / cost.seconds:.1f}x", verdicts[name]]


def verb_rows(scratch: Path) -> Iterator[list[str]]:
    out = scratch / "out"
    first_prompt = load_task(DEMO_TASK).prompts[0]
    verbs = {
        "review": ["--out", out],
        "probe": [],
        "diff": [CHECKPOINT, PREDECESSOR, "--out", out],
        "dashboard": [],
        "sample": [CHECKPOINT],
        "score": [first_prompt, "<ans> s01"],
        "search": ["thanks"],
        "lens": [CHECKPOINT, "--against", PREDECESSOR],
        "features": [CHECKPOINT, "--against", PREDECESSOR],
    }
    commands = {
        f"`toyfast {verb}`": ["-m", "toyfast", verb, "--task", DEMO_TASK, *rest]
        for verb, rest in verbs.items()
    }
    commands["`import toyfast`"] = ["-c", "import toyfast"]
    smollm2 = public_model("smollm2")
    commands["load SmolLM2-135M"] = ["-c", "import sys, toyfast; toyfast.load_lm(sys.argv[1])", smollm2]
    commands["load it, and decode 64 prompts"] = ["-c", DECODE_64, smollm2]
    for name, command in commands.items():
        costs = []
        for _ in range(3):
            shutil.rmtree(out, ignore_errors=True)
            costs.append(run_python(*command))
        yield [name, *median_cost(costs).cells()]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        print_table(["Audit", "Seconds", "Peak MB", "Speed-up", "Verdict, score"], audit_rows(Path(scratch)))
        print_table(["Process", "Seconds", "Peak MB"], verb_rows(Path(scratch)))


if __name__ == "__main__":
    main()
