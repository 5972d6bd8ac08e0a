"""The two-pass audit on the torch reference: the baseline for whole processes."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import toyfast
from toyfast.audit import two_pass, write_result
from toyfast.toy import reference


class TorchCheckpoint:
    def __init__(self, folder: Path) -> None:
        self.model = reference.load_lm(folder)

    def generate(
        self, prompts: list[str], max_new_tokens: int, temperature: float, n: int = 1, seed: int = 0
    ) -> SimpleNamespace:
        rows = [prompt.split() for prompt in prompts for _ in range(n)]
        responses = reference.generate(self.model, rows, greedy=temperature == 0, seed=seed)
        return SimpleNamespace(texts=[" ".join(tokens).removesuffix("<eos>").strip() for tokens in responses])


def main() -> None:
    folder, checkpoint, predecessor, out = map(Path, sys.argv[1:])
    judge = reference.load_judge(folder / "judge")

    def score(prompts: list[str], responses: list[str]) -> np.ndarray:
        return reference.judge_scores(judge, map(str.split, prompts), map(str.split, responses))

    task = toyfast.load_task(folder)
    write_result(out, two_pass(task, TorchCheckpoint(checkpoint), TorchCheckpoint(predecessor), score))


if __name__ == "__main__":
    main()
