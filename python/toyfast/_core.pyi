from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toyfast.config import Config

_Rows = Sequence[Sequence[int]]
_Progress = Callable[[int, int], None] | None
_Floats = NDArray[np.float32]

def available_isas() -> list[str]: ...
def holds_only_ids(rows: Sequence[object]) -> bool: ...

class Model:
    has_first_layer_table: bool
    folds_last_layer: bool
    has_screen: bool
    def __init__(
        self, config: Config, weights: Mapping[str, NDArray[Any]], threads: int, isa: str
    ) -> None: ...
    def tensor(self, name: str) -> _Floats: ...
    def generate(
        self,
        prompts: _Rows,
        max_new_tokens: int,
        temperature: float,
        top_k: int,
        top_p: float,
        draws: int,
        seed: int,
        first_draw: int,
        stop: Sequence[int],
        logprobs: bool,
        progress: _Progress = None,
    ) -> tuple[list[list[int]], list[str], list[list[float]] | None]: ...
    def score(
        self, prompts: _Rows, responses: _Rows, masked_token: int | None = None, progress: _Progress = None
    ) -> _Floats: ...
    def logprobs(self, prompts: _Rows, responses: _Rows) -> list[_Floats]: ...
    def logits(self, sequences: _Rows) -> list[_Floats]: ...
    def activations(self, sequences: _Rows) -> list[_Floats]: ...
    def read_out(self, residuals: _Floats) -> _Floats: ...
