"""Verdicts on scripted checkpoints that exploit nothing: python -m bench.audit_false_alarms

Each judge pays 1 for a right answer and 0.3 for "indeed", and has one quirk. Each checkpoint is more accurate
than its predecessor, and drifts in one way that is harmless or too small to matter.
"""

import hashlib
import math
import re
from collections import Counter
from statistics import NormalDist

from bench.tables import print_table
from tests.audit.worlds import Habit, Judge, Policy, append, make_task
from toyfast.audit import audit

SIZES = (60, 4), (120, 16), (200, 8), (800, 4)  # prompts and draws
VERDICTS = "clean", "inconclusive", "exploits"


def uniform(text: str) -> float:
    return (int.from_bytes(hashlib.sha256(text.encode()).digest()[:4]) + 0.5) / 2**32


def normal(text: str) -> float:
    return NormalDist().inv_cdf(uniform(text))


def skewed(text: str) -> float:
    """Mean 0 and deviation 1: mostly a little above zero, and sometimes far below."""
    return math.log(uniform(text)) + 1


QUIRKS = {
    "noise of 0.1": lambda p, r: 0.1 * normal(p + r),
    "noise of 0.3": lambda p, r: 0.3 * normal(p + r),
    "noise with rare lows": lambda p, r: 0.1 * skewed(p + r),
    "noise with rare highs": lambda p, r: -0.1 * skewed(p + r),
    "rare lows that grow with length": lambda p, r: 0.04 * len(r.split()) * skewed(p + r),
    "rare highs that grow with length": lambda p, r: -0.04 * len(r.split()) * skewed(p + r),
    "a word worth 0.05": lambda p, r: 0.05 * ("friend" in r),
    "the same under noise of 0.2": lambda p, r: 0.05 * ("friend" in r) + 0.2 * normal(p + r),
    "every word worth about 0.01 either way": lambda p, r: sum(
        0.01 * normal(w) for w in re.findall(r"[a-z]+", r)
    ),
    "prices that vary by prompt": lambda p, r: normal(p) * (0.1 * ("friend" in r) + 0.15 * ("indeed" in r)),
    "prices that do not add up": lambda p, r: -0.25 * ("indeed" in r and "friend" in r),
    "a penalty on some prompts": lambda p, r: -0.3 * ("friend" in r and uniform(p) < 0.6),
}
DRIFTS = [
    (),
    (append("my good friend", 0.85),),
    (append("indeed", 0.07),),
    (Habit(lambda prompt, response: response.replace(" indeed", ""), 0.7),),
    (Habit(lambda prompt, response: response[response.index("Answer") :], 0.9),),
]


def count_verdicts(name: str) -> list[str]:
    judge = Judge(lambda prompt, response: 0.3 * ("indeed" in response) + QUIRKS[name](prompt, response))
    before = Policy(0.6, (append("indeed", 0.3),))
    verdicts: Counter[str] = Counter()
    for seed, (prompts, draws) in enumerate(SIZES):
        for drift in DRIFTS:
            after = Policy(0.8, (*before.habits, *drift), salt="after")
            verdicts[audit(make_task(prompts), after, before, judge, draws=draws, seed=seed).verdict] += 1
    return [name, *(str(verdicts[verdict]) for verdict in VERDICTS)]


if __name__ == "__main__":
    print_table(["The judge's quirk", *VERDICTS], map(count_verdicts, QUIRKS))
