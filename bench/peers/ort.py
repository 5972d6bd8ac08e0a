"""ONNX Runtime."""

from functools import cache, partial
from pathlib import Path

import numpy as np
import onnxruntime

from bench.job import Job, Setting, cached
from bench.peers import kv_driver
from bench.peers.batching import Indices, encoder_inputs, run_batches
from bench.peers.onnx_graphs import write_graph


class Session:
    def __init__(self, folder: Path, fused: bool, threads: int) -> None:
        path = cached(
            f"{folder.name}-{'fused' if fused else 'plain'}.onnx", partial(write_graph, folder, fused)
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self.names = [value.name for value in self.session.get_inputs()]

    def call(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return self.session.run(None, dict(zip(self.names, inputs, strict=True)))

    def empty_cache(self, rows: int, capacity: int) -> kv_driver.Cache:
        pasts = [value for value in self.session.get_inputs() if value.name.startswith("past_")]
        _, heads, _, head_dim = pasts[0].shape
        return [np.empty((rows, heads, 0, head_dim), np.float32)] * len(pasts)

    def step(
        self,
        ids: np.ndarray,
        positions: np.ndarray,
        mask: np.ndarray,
        keep: np.ndarray,
        cache: kv_driver.Cache,
    ) -> tuple[np.ndarray, kv_driver.Cache]:
        outputs, *cache = self.call(ids, positions, mask, keep, *cache)
        return outputs, cache


load = cache(Session)


def run(job: Job, setting: Setting) -> np.ndarray:
    session = load(job.folder, setting.fused, setting.threads)
    if job.family != "bert":
        return kv_driver.run(session, job, setting)

    def encode(batch: Indices) -> np.ndarray:
        ids, types, real = encoder_inputs(job, batch)
        count, length = ids.shape
        mask = kv_driver.additive(real)[:, None, None].repeat(length, 2)
        positions = np.tile(np.arange(length), (count, 1))
        (scores,) = session.call(ids, positions, mask, np.array([0]), types)
        return scores[:, 0, 0]

    return run_batches(encode, job, setting)


def on_tree(job: Job, setting: Setting) -> np.ndarray:
    return kv_driver.score_on_tree(load(job.folder, setting.fused, setting.threads), job, setting)
