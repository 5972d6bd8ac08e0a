"""GPT-2 in functional torch: without a KV cache, with one, and on a prefix tree."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bench.job import Job, Setting, model_config
from bench.peers import kv_driver
from bench.peers.batching import Indices, cut, group_by, pick, read_weights, run_batches


def use_threads(threads: int) -> None:
    """Call on the thread that does the work: OpenMP's setting belongs to a thread."""
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)


class Gpt2:
    def __init__(self, folder: Path, threads: int) -> None:
        self.config, self.threads = model_config(folder), threads
        self.weights = {name: torch.from_numpy(array) for name, array in read_weights(folder).items()}
        self.layers = [f"h.{index}." for index in range(self.config["n_layer"])]
        self.head_shape = (self.config["n_head"], self.config["n_embd"] // self.config["n_head"])

    def norm(self, x: Tensor, name: str) -> Tensor:
        gain, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return functional.layer_norm(x, gain.shape, gain, bias, self.config["layer_norm_epsilon"])

    def linear(self, x: Tensor, name: str) -> Tensor:
        return functional.linear(x, self.weights[f"{name}.weight"].T, self.weights[f"{name}.bias"])

    def embed(self, ids: np.ndarray, positions: np.ndarray) -> Tensor:
        use_threads(self.threads)
        tokens = functional.embedding(torch.from_numpy(ids), self.weights["wte.weight"])
        return tokens + functional.embedding(torch.from_numpy(positions), self.weights["wpe.weight"])

    def project(self, x: Tensor, layer: str) -> Tensor:
        """[query key value, rows, heads, T, head_dim]"""
        fused = self.linear(self.norm(x, f"{layer}ln_1"), f"{layer}attn.c_attn")
        return fused.unflatten(-1, (3, *self.head_shape)).permute(2, 0, 3, 1, 4)

    def finish_layer(self, x: Tensor, attended: Tensor, layer: str) -> Tensor:
        x = self.linear(attended.transpose(1, 2).flatten(2), f"{layer}attn.c_proj").add_(x)
        inner = functional.gelu(
            self.linear(self.norm(x, f"{layer}ln_2"), f"{layer}mlp.c_fc"), approximate="tanh"
        )
        return self.linear(inner, f"{layer}mlp.c_proj").add_(x)

    def read_out(self, x: Tensor) -> np.ndarray:
        head = self.weights.get("score.weight", self.weights["wte.weight"])
        return functional.linear(self.norm(x, "ln_f"), head).numpy()

    @torch.inference_mode()
    def last_outputs(self, ids: np.ndarray, count: int = 1) -> np.ndarray:
        """[rows, count, outputs]"""
        x = self.embed(ids, np.arange(ids.shape[1]))
        for layer in self.layers:
            attended = functional.scaled_dot_product_attention(*self.project(x, layer), is_causal=True)
            x = self.finish_layer(x, attended, layer)
        return self.read_out(x[:, -count:])

    def empty_cache(self, rows: int, capacity: int) -> kv_driver.Cache:
        heads, head_dim = self.head_shape
        return [torch.empty(rows, heads, capacity, head_dim) for _ in range(2 * len(self.layers))]

    @torch.no_grad()
    def step(
        self,
        ids: np.ndarray,
        positions: np.ndarray,
        mask: np.ndarray,
        keep: np.ndarray,
        cache: kv_driver.Cache,
    ) -> tuple[np.ndarray, kv_driver.Cache]:
        x, bias, end = self.embed(ids, positions), torch.from_numpy(mask), mask.shape[-1]
        for layer, keys, values in zip(self.layers, cache[::2], cache[1::2], strict=True):
            query, key, value = self.project(x, layer)
            keys[:, :, end - ids.shape[1] : end], values[:, :, end - ids.shape[1] : end] = key, value
            if layer == self.layers[-1] and not np.array_equal(keep, np.arange(ids.shape[1])):
                x, query, bias = x[:, keep], query[:, :, keep], bias[:, :, keep]
            attended = functional.scaled_dot_product_attention(
                query, keys[:, :, :end], values[:, :, :end], bias
            )
            x = self.finish_layer(x, attended, layer)
        return self.read_out(x), cache


load = cache(Gpt2)


def without_cache(job: Job, setting: Setting) -> np.ndarray:
    network = load(job.folder, setting.threads)

    def run(batch: Indices) -> np.ndarray:
        ids = np.array([job.sequences[index] for index in batch]).repeat(job.samples, 0)
        if job.responses is not None:
            return network.last_outputs(ids)[:, 0, 0]
        rng = np.random.default_rng(batch[0])
        for _ in range(job.new_tokens):
            ids = np.column_stack([ids, pick(network.last_outputs(ids)[:, 0], job, rng)])
        return ids[:, -job.new_tokens :]

    return run_batches(
        run, job, setting, cut(group_by(map(len, job.sequences)), setting.batch // job.samples)
    )


def with_cache(job: Job, setting: Setting) -> np.ndarray:
    return kv_driver.run(load(job.folder, setting.threads), job, setting)


def on_tree(job: Job, setting: Setting) -> np.ndarray:
    return kv_driver.score_on_tree(load(job.folder, setting.threads), job, setting)
