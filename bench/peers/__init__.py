"""The engines under test. Each is run(job, setting): scores [rows], or tokens [rows * samples, new_tokens].

Loading and conversion are cached, so a second call is warm. Batching, padding and Python glue are inside it.
"""

import importlib
import importlib.util
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bench.job import Job, Setting

# ONNX Runtime reports usage to its makers unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@dataclass(frozen=True)
class Engine:
    function: str  # module:name in this package
    package: str  # which must be installed
    families: tuple[str, ...] = ("gpt2", "llama", "bert")
    only_scores: bool = False
    has_cache: bool = True  # without one, long responses would take minutes
    exact: bool = True  # whether it computes in float32, and so counts as a peer

    def can_run(self, job: Job) -> bool:
        suits = job.family in self.families and (job.responses is not None or not self.only_scores)
        suits &= self.has_cache or job.new_tokens <= 6
        return suits and importlib.util.find_spec(self.package) is not None

    def load(self) -> Callable[[Job, Setting], Any]:
        module, _, name = self.function.partition(":")
        return getattr(importlib.import_module(f"{__name__}.{module}"), name)


ENGINES = {
    "toyfast": Engine("ours:run", "toyfast"),
    "transformers": Engine("hugging_face:run", "transformers"),
    "torch": Engine("plain_torch:without_cache", "torch", ("gpt2",), has_cache=False),
    "torch-kv": Engine("plain_torch:with_cache", "torch", ("gpt2",)),
    "torch-tree": Engine("plain_torch:on_tree", "torch", ("gpt2",), only_scores=True),
    "ctranslate2": Engine("ct2:run", "ctranslate2"),
    "onnxruntime": Engine("ort:run", "onnxruntime"),
    "onnxruntime-tree": Engine("ort:on_tree", "onnxruntime", ("gpt2",), only_scores=True),
    "llama.cpp": Engine("llamacpp:run", "llama_cpp", ("llama",)),
    "ctranslate2-int8": Engine("ct2:run_int8", "ctranslate2", exact=False),
    "llama.cpp-f16": Engine("llamacpp:run_float16", "llama_cpp", ("llama",), exact=False),
}
