"""What every engine is asked to do, and the settings that a peer is tuned over."""

import json
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

CACHE = Path(os.environ.get("TOYFAST_BENCH_CACHE", Path(__file__).parent.parent / "build" / "bench"))

Rows = list[list[int]]


@dataclass(frozen=True)
class Job:
    """Score `responses`, or else decode exactly `new_tokens` for each of a prompt's `samples`."""

    folder: Path  # a Hugging Face model
    prompts: Rows
    responses: Rows | None = None
    new_tokens: int = 0
    samples: int = 1
    temperature: float = 0.0
    top_p: float | None = None
    one_by_one: bool = False

    @cached_property
    def sequences(self) -> Rows:
        if self.responses is None:
            return self.prompts
        return [prompt + response for prompt, response in zip(self.prompts, self.responses, strict=True)]

    @property
    def config(self) -> dict[str, Any]:
        return model_config(self.folder)

    @property
    def family(self) -> str:
        return self.config["model_type"]


@dataclass(frozen=True)
class Setting:
    batch: int  # rows in one call of the peer
    streams: int  # calls side by side
    threads: int  # for each of them
    fused: bool = True  # whether ONNX Runtime uses its own attention operator

    def __str__(self) -> str:
        return f"batch {self.batch}, {self.streams}x{self.threads} threads" + (
            "" if self.fused else ", unfused"
        )


@cache
def model_config(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "config.json").read_text())


def cached(name: str, build: Callable[[Path], object]) -> Path:
    """CACHE/name, which build(path) makes on first use."""
    path = CACHE / name
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            build(Path(scratch, name))
            Path(scratch, name).rename(path)
    return path
