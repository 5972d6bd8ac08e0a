"""The machine's limits, and the least time that they leave for a job."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

import toyfast
from bench.job import Job


@dataclass(frozen=True)
class Limits:
    multiply_adds: float  # a second
    bytes_read: float  # a second, from memory


@cache
def measure_limits(threads: int, avx2: bool) -> Limits:
    flags = ["-std=c++17", "-O2", "-march=native", "-ffp-contract=fast", "-pthread"]
    if avx2:
        flags.append("-mno-avx512f")
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_suffix(".cpp"), Path(folder, "limits")
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", program], check=True)
        return Limits(*map(float, subprocess.check_output([program, str(threads)]).split()))


def distinct_nodes(job: Job, output: np.ndarray, causal: bool) -> Iterator[tuple[int, bool]]:
    """For each node of the job's prefix tree: how many keys it sees, and whether its output is read."""
    if job.responses is None:
        prompts = (prompt for prompt in job.prompts for _ in range(job.samples))
        pairs = zip(prompts, output.tolist(), strict=True)
        rows = [(prompt + tokens[:-1], len(prompt) - 1) for prompt, tokens in pairs]
    else:
        rows = [(row, len(row) - 1) for row in job.sequences]
    nodes: dict[tuple[int, int], int] = {}
    for index, (row, first_read) in enumerate(rows):
        node = -1 if causal and not job.one_by_one else -2 - index
        for depth, token in enumerate(row):
            count = len(nodes)
            node = nodes.setdefault((node, token), count)
            if node == count:
                yield depth + 1 if causal else len(row), depth >= first_read


def floor_seconds(job: Job, output: np.ndarray, limits: Limits) -> float:
    """The multiply-adds that are left after all of toyfast's savings, at the peak rate.

    Decoding also cannot be faster than reading the weights once a step, if they are too large for the cache.
    """
    model = toyfast.load_lm(job.folder) if job.responses is None else toyfast.load_judge(job.folder)
    config, core = model.config, model._core
    query_width = config.heads * config.head_dim
    keys_and_values = 2 * config.width * config.kv_heads * config.head_dim
    layer = keys_and_values + config.width * (2 * query_width + (2 + config.gated) * config.mlp_width)
    looked_up = keys_and_values + config.width * query_width if core.has_first_layer_table else 0
    unread_last_layer = 0 if core.folds_last_layer else keys_and_values
    head = config.width * config.outputs
    # The screen's integer products run at twice the rate, on a byte for each weight.
    is_screened = core.has_screen and not job.temperature

    multiply_adds = 0.0
    for keys, is_read in distinct_nodes(job, output, config.causal):
        whole_layer = layer + 2 * query_width * keys
        last_layer = whole_layer + (head / 2 if is_screened else head) if is_read else unread_last_layer
        multiply_adds += (config.layers - 1) * whole_layer + last_layer - looked_up

    stored_bytes = model.parts().weights["layers.0.up.weight"].itemsize
    weight_bytes = config.layers * layer * stored_bytes + head * (1 if is_screened else stored_bytes)
    passes = job.new_tokens * (len(job.prompts) if job.one_by_one else 1) if weight_bytes > 2**26 else 0
    return max(multiply_adds / limits.multiply_adds, passes * weight_bytes / limits.bytes_read)
