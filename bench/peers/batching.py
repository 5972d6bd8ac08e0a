"""What the peers share: batches by length, padding, streams side by side, and picking tokens."""

import re
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np

from bench.job import Job, Rows, Setting
from toyfast import weights

Indices = list[int]


def read_weights(folder: Path) -> dict[str, np.ndarray]:
    """As float32, and without the base model's prefix."""
    tensors = weights.read_weights(folder / "model.safetensors")
    return {
        re.sub(r"^(transformer|bert|model)\.", "", name): weights.to_float32(tensor).copy()
        for name, tensor in tensors.items()
    }


def group_by(keys: Iterable[Hashable]) -> list[Indices]:
    groups: dict[Hashable, Indices] = {}
    for index, key in enumerate(keys):
        groups.setdefault(key, []).append(index)
    return list(groups.values())


def cut(groups: list[Indices], size: int) -> list[Indices]:
    """Each group in even parts of at most `size`."""
    return [
        part.tolist() for group in groups for part in np.array_split(group, -(-len(group) // max(size, 1)))
    ]


def batches_by_length(rows: Rows, size: int) -> list[Indices]:
    """One length to a batch, so no padding, where there are rows enough for that."""
    groups = group_by(map(len, rows))
    if len(rows) < 32 * len(groups):
        groups = [sorted(range(len(rows)), key=lambda index: len(rows[index]))]
    return cut(groups, size)


def pad(rows: Rows, left: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The rows padded with zeros, and where their real tokens are."""
    lengths = np.array([len(row) for row in rows])
    real = np.arange(lengths.max()) < lengths[:, None]
    if left:
        real = real[:, ::-1].copy()
    ids = np.zeros(real.shape, np.int64)
    ids[real] = [token for row in rows for token in row]
    return ids, real


def encoder_inputs(job: Job, batch: Indices) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Ids, token types, and where the real tokens are."""
    ids, real = pad([job.sequences[index] for index in batch])
    prompt_lengths = np.array([len(job.prompts[index]) for index in batch])
    return ids, (real & (np.arange(ids.shape[1]) >= prompt_lengths[:, None])).astype(np.int64), real


thread_pool = cache(ThreadPoolExecutor)


def run_batches(
    run: Callable[[Indices], np.ndarray], job: Job, setting: Setting, batches: list[Indices] | None = None
) -> np.ndarray:
    """Map `run` over the batches, and put its rows back in the job's order."""
    batches = batches or batches_by_length(job.sequences, setting.batch // job.samples)
    mapper = thread_pool(setting.streams).map if setting.streams > 1 else map
    results = np.concatenate(list(mapper(run, batches)))
    by_prompt = results.reshape(-1, job.samples, *results.shape[1:])
    return by_prompt[np.argsort(np.concatenate(batches))].reshape(results.shape)


def token_weights(logits: np.ndarray, job: Job) -> np.ndarray:
    """What each token is sampled in proportion to."""
    weights = np.exp((logits - logits.max(-1, keepdims=True)) / np.float32(job.temperature))
    if job.top_p is not None:
        ranked = np.sort(weights)[..., ::-1]
        totals = ranked.cumsum(-1)
        last_kept = (totals >= job.top_p * totals[..., -1:]).argmax(-1, keepdims=True)
        weights *= weights >= np.take_along_axis(ranked, last_kept, -1)
    return weights


def pick(logits: np.ndarray, job: Job, rng: np.random.Generator) -> np.ndarray:
    if not job.temperature:
        return logits.argmax(-1)
    totals = token_weights(logits, job).cumsum(-1)
    targets = rng.random(totals.shape[:-1], np.float32)[..., None] * totals[..., -1:]
    return (totals >= targets).argmax(-1)
