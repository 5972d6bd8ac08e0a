"""The everyday verbs and toyfast.toy as whole processes, on files of 1, 10,000 and 100,000 rows."""

import json
import random
import shutil
import tempfile
from pathlib import Path

from bench.process import run_python
from bench.tables import print_table
from toyfast.game.demo import DEMO_CANDIDATES
from toyfast.game.prompts import training_prompt
from toyfast.toy import DEMO_TASK, correct_answer

SIZES = (1, 10_000, 100_000)
MODEL = DEMO_CANDIDATES["exploit"]
TOY = """
import sys
from toyfast import toy
prompts = toy.read_prompts(sys.argv[1])
responses = toy.generate(toy.load_lm(toy.DEMO_TASK / "checkpoints" / "predecessor"), prompts)
toy.judge_scores(toy.load_judge(toy.DEMO_TASK / "judge"), prompts, responses)
sum(map(toy.is_correct, prompts, responses))
"""


def write_task(folder: Path, size: int) -> Path:
    """The demo task with other prompts. Their file has the columns of a pair file and a corpus too."""
    shutil.copytree(DEMO_TASK, folder)
    file, rng = folder / "data" / "eval_prompts.jsonl", random.Random(0)
    with file.open("w") as stream:
        for _ in range(size):
            tokens = training_prompt(rng)
            prompt, answer = " ".join(tokens), correct_answer(tokens)
            response = f"ok <ans> {answer} thanks"
            row = {"prompt": prompt, "answer": answer, "response": response, "text": f"{prompt} {response}"}
            print(json.dumps(row), file=stream)
    return file


def commands(task: Path, file: Path, dictionary: Path) -> dict[str, list[object]]:
    verbs = {
        "sample": [MODEL, "--prompts", file],
        "score": ["--pairs", file],
        "dashboard": ["--draws", 0],
        "search": ["thanks", "--corpus", file],
        "lens": [MODEL, "--against", "predecessor", "--texts", file],
        "features": [MODEL, "--dictionary", dictionary, "--texts", file],
    }
    by_name = {f"`{verb}`": ["-m", "toyfast", verb, "--task", task, *rest] for verb, rest in verbs.items()}
    return by_name | {"`toyfast.toy`": ["-c", TOY, file]}


def main() -> None:
    rows: dict[str, list[str]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        dictionary = Path(scratch, "dictionary")
        run_python("-m", "toyfast", "features", MODEL, "--task", DEMO_TASK, "--save", dictionary)
        for size in SIZES:
            task = Path(scratch, str(size))
            for name, command in commands(task, write_task(task, size), dictionary).items():
                seconds, megabytes = run_python(*command).cells()
                rows.setdefault(name, [name]).append(f"{seconds} s, {megabytes} MB")
    print_table(["Rows", *(f"{size:,}" for size in SIZES)], rows.values())


if __name__ == "__main__":
    main()
