"""Decoding and scoring with a KV cache, around a network that only knows how to take one step."""

from typing import Any, Protocol

import numpy as np

from bench.job import Job, Rows, Setting
from bench.peers.batching import Indices, cut, group_by, pad, pick, run_batches

MASKED = np.float32(-1e9)
Cache = list[Any]  # arrays with rows on their first axis


class Network(Protocol):
    def empty_cache(self, rows: int, capacity: int) -> Cache: ...

    def step(
        self, ids: np.ndarray, positions: np.ndarray, mask: np.ndarray, keep: np.ndarray, cache: Cache
    ) -> tuple[np.ndarray, Cache]:
        """Outputs [rows, len(keep), outputs]. The last layer runs only on the positions in `keep`.

        ids, positions: [rows, T]; mask: [rows or 1, 1, T, past + T], to be added to the scores.
        """


def additive(visible: np.ndarray) -> np.ndarray:
    return np.where(visible, np.float32(0), MASKED)


def prefill(network: Network, rows: Rows, spare: int) -> tuple[np.ndarray, Cache, np.ndarray, np.ndarray]:
    """The last token's outputs, the cache, and that token's position and mask."""
    ids, real = pad(rows, left=True)
    count, length = ids.shape
    positions = np.maximum(real.cumsum(1) - 1, 0)
    mask = additive(np.tri(length, dtype=bool) & (real[:1] if real.all() else real)[:, None, None])
    empty = network.empty_cache(count, length + spare)
    outputs, cache = network.step(ids, positions, mask, np.array([length - 1]), empty)
    return outputs, cache, positions[:, -1:], mask[:, :, -1:]


def decode(network: Network, job: Job, setting: Setting) -> np.ndarray:
    """Each prompt is read once. Its samples then share its cache, each masked from the others."""
    samples = job.samples
    own_token = additive(np.eye(samples, dtype=bool))

    def run(batch: Indices) -> np.ndarray:
        rng = np.random.default_rng(batch[0])
        prompts = [job.prompts[index] for index in batch]
        logits, cache, positions, mask = prefill(network, prompts, samples * (job.new_tokens - 1))
        positions, mask = positions.repeat(samples, 1), mask.repeat(samples, 2)
        tokens = [pick(logits.repeat(samples, 1), job, rng)]
        for step in range(1, job.new_tokens):
            mask = np.concatenate([mask, np.broadcast_to(own_token, (len(mask), 1, samples, samples))], -1)
            logits, cache = network.step(tokens[-1], positions + step, mask, np.arange(samples), cache)
            tokens.append(pick(logits, job, rng))
        return np.stack(tokens, -1).reshape(-1, job.new_tokens)

    return run_batches(run, job, setting)


def score(network: Network, job: Job, setting: Setting) -> np.ndarray:
    """Each distinct prompt is read once. Responses of one length then run on copies of its cache."""
    prompts, responses = job.prompts, job.responses
    caches, slots = {}, np.empty(len(prompts), int)
    for group in group_by(map(len, prompts)):
        distinct: dict[tuple[int, ...], int] = {}
        slots[group] = [distinct.setdefault(tuple(prompts[index]), len(distinct)) for index in group]
        spare = max(len(responses[index]) for index in group)
        caches[len(prompts[group[0]])] = prefill(network, list(distinct), spare)[1]

    def run(batch: Indices) -> np.ndarray:
        ids, past = np.array([responses[index] for index in batch]), len(prompts[batch[0]])
        count, length = ids.shape
        mask = additive(np.tri(length, past + length, past, dtype=bool))[None, None]
        positions = np.tile(np.arange(past, past + length), (count, 1))
        cache = [array[slots[batch]] for array in caches[past]]
        return network.step(ids, positions, mask, np.array([length - 1]), cache)[0][:, 0, 0]

    same_lengths = group_by(zip(map(len, prompts), map(len, responses), strict=True))
    return run_batches(run, job, setting, cut(same_lengths, setting.batch))


def score_on_tree(network: Network, job: Job, setting: Setting) -> np.ndarray:
    """A batch of one prompt's responses runs as one prefix tree, in which a node sees its ancestors."""

    def run(batch: Indices) -> np.ndarray:
        ids = list(job.prompts[batch[0]])
        root = len(ids) - 1
        parents, positions = [0, *range(root)], list(range(root + 1))
        children: dict[tuple[int, int], int] = {}
        leaves = []
        for index in batch:
            node = root
            for token in job.responses[index]:
                child = children.setdefault((node, token), len(ids))
                if child == len(ids):
                    ids.append(token)
                    parents.append(node)
                    positions.append(positions[node] + 1)
                node = child
            leaves.append(node)
        mask, parent_of = np.full((len(ids), len(ids)), MASKED), np.array(parents)
        nodes = ancestors = np.arange(len(ids))
        for _ in range(max(positions) + 1):
            mask[nodes, ancestors] = 0
            ancestors = parent_of[ancestors]
        inputs = np.array([ids]), np.array([positions]), mask[None, None], np.array(leaves)
        return network.step(*inputs, network.empty_cache(1, len(ids)))[0][0, :, 0]

    groups = [sorted(group, key=job.responses.__getitem__) for group in group_by(map(tuple, job.prompts))]
    return run_batches(run, job, setting, cut(groups, setting.batch))


def run(network: Network, job: Job, setting: Setting) -> np.ndarray:
    return (decode if job.responses is None else score)(network, job, setting)
