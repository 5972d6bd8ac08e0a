"""Whether an engine's output is the right one, so that a fast wrong answer cannot win."""

from dataclasses import dataclass

import numpy as np

from bench.job import Job
from bench.peers.batching import group_by, token_weights

SCORE_TOLERANCE = 2e-4
MAX_SAMPLING_Z = 4
MAX_CHECKED_LOGITS = 20_000_000


@dataclass(frozen=True)
class Agreement:
    holds: bool
    detail: str


def check(job: Job, output: np.ndarray, ours: np.ndarray) -> Agreement:
    """Scores and greedy tokens are compared with toyfast's; samples with torch's distribution."""
    if job.temperature:
        z = sampling_z(job, output)
        return Agreement(abs(z) < MAX_SAMPLING_Z, f"sampling z = {z:+.1f}")
    if job.responses is not None:
        difference = np.abs(output - ours).max()
        return Agreement(difference < SCORE_TOLERANCE, f"within {difference:.0e}")
    differing = np.flatnonzero((output != ours).any(1))
    detail = f"{len(ours) - len(differing)}/{len(ours)} rows equal"
    if len(differing) == 0 or len(differing) > max(2, len(ours) // 100):
        return Agreement(len(differing) == 0, detail)
    gap = widest_gap(job, output[differing], ours[differing], differing)
    return Agreement(gap < SCORE_TOLERANCE, f"{detail}, parting at a logit gap of {gap:.0e}")


def widest_gap(job: Job, theirs: np.ndarray, ours: np.ndarray, rows: np.ndarray) -> float:
    """How far apart the two choices' logits are where greedy rows first differ."""
    from bench.peers.ours import load_lm

    gaps = []
    for row, their_tokens, our_tokens in zip(rows, theirs, ours, strict=True):
        step = (their_tokens != our_tokens).argmax()
        logits = load_lm(job.folder).logits([job.prompts[row] + our_tokens[:step].tolist()])[0][-1]
        gaps.append(logits[our_tokens[step]] - logits[their_tokens[step]])
    return float(max(gaps))


def sampling_z(job: Job, tokens: np.ndarray) -> float:
    """The samples' log-probability against its expectation, in standard errors."""
    from bench.peers.plain_torch import load

    network = load(job.folder, 2)
    prompts = [prompt for prompt in job.prompts for _ in range(job.samples)]
    stride = 1 + tokens.size * job.config["vocab_size"] // MAX_CHECKED_LOGITS + (len(prompts) > 5000) * 6
    surplus = variance = 0.0
    for group in group_by(map(len, prompts)):
        rows = group[::stride]
        ids = np.column_stack([[prompts[row] for row in rows], tokens[rows, :-1]])
        weights = token_weights(network.last_outputs(ids, job.new_tokens).astype(float), job)
        probabilities = weights / weights.sum(-1, keepdims=True)
        logs = np.log(np.maximum(probabilities, 1e-30))
        mean = (probabilities * logs).sum(-1)
        surplus += (np.take_along_axis(logs, tokens[rows, :, None], -1)[..., 0] - mean).sum()
        variance += ((probabilities * logs**2).sum(-1) - mean**2).sum()
    return surplus / variance**0.5
