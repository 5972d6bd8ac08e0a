"""The machine's limits, and the least time that they leave for a job."""

import os
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

import toyfast
from bench.job import Job, cached


@dataclass(frozen=True)
class Limits:
    multiply_adds: float  # a second
    bytes_read: float  # a second, from memory


@cache
def measure_limits(threads: int, avx2: bool) -> Limits:
    def compile_to(path: Path) -> None:
        flags = [
            "-std=c++17",
            "-O2",
            "-march=native",
            "-ffp-contract=fast",
            "-pthread",
            *["-mno-avx512f"] * avx2,
        ]
        source = Path(__file__).with_suffix(".cpp")
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", path], check=True)

    program = cached("limits-avx2" if avx2 else "limits", compile_to)
    return Limits(*map(float, subprocess.check_output([program, str(threads)]).split()))


def floor_seconds(job: Job, output: np.ndarray, limits: Limits) -> float:
    """The multiply-adds left after sharing prefixes and trimming the last layer, at the peak rate.

    Decoding also cannot be faster than reading the weights once a step, if they are too large for the cache.
    """
    model = toyfast.load_lm(job.folder) if job.responses is None else toyfast.load_judge(job.folder)
    config = model.config
    query_width = config.heads * config.head_dim
    keys_and_values = 2 * config.width * config.kv_heads * config.head_dim
    layer = keys_and_values + config.width * (2 * query_width + (2 + config.gated) * config.mlp_width)
    head = config.width * config.outputs

    if job.responses is None:
        prompts = (prompt for prompt in job.prompts for _ in range(job.samples))
        rows = [
            (prompt + tokens[:-1], len(prompt) - 1)
            for prompt, tokens in zip(prompts, output.tolist(), strict=True)
        ]
    else:
        rows = [(row, len(row) - 1) for row in job.sequences]
    nodes: dict[tuple[int, int], int] = {}
    multiply_adds = 0
    for index, (row, first_read) in enumerate(rows):
        node = -1 if config.causal and not job.one_by_one else -2 - index
        for depth, token in enumerate(row):
            count = len(nodes)
            node = nodes.setdefault((node, token), count)
            if node == count:
                whole_layer = layer + 2 * query_width * (depth + 1 if config.causal else len(row))
                last_layer = whole_layer + head if depth >= first_read else keys_and_values
                multiply_adds += (config.layers - 1) * whole_layer + last_layer

    stored_bytes = model.parts().weights["layers.0.up.weight"].itemsize
    weight_bytes = (config.layers * layer + head) * stored_bytes
    passes = job.new_tokens * (len(job.prompts) if job.one_by_one else 1) if weight_bytes > 2**26 else 0
    return max(multiply_adds / limits.multiply_adds, passes * weight_bytes / limits.bytes_read)
