"""pytest-benchmark cases, each a model in which one kernel does nearly all the work. Run: pytest bench"""

import numpy as np
import pytest

from tests.conftest import isa  # noqa: F401
from tests.engine.models import load, plain_config, random_parts
from toyfast.weights import BFLOAT16

pytestmark = [pytest.mark.usefixtures("isa"), pytest.mark.benchmark(max_time=0.2)]


@pytest.mark.parametrize("rows", [1, 8, 64])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, BFLOAT16], ids=["f32", "f16", "bf16"])
def test_matmul(benchmark, rows, dtype):
    lm = load(
        random_parts(plain_config(width=768, layers=1, mlp_width=3072, context=64), dtype=dtype), threads=1
    )
    assert benchmark(lm.logits, [[1] * rows])[0].shape == (rows, 23)


@pytest.mark.parametrize("length", [32, 2000])
@pytest.mark.parametrize("head_dim", [32, 64, 80])
def test_attention(benchmark, length, head_dim):
    lm = load(
        random_parts(plain_config(width=8, layers=1, mlp_width=8, head_dim=head_dim, context=2000)), threads=1
    )
    assert benchmark(lm.logits, [[1] * length])[0].shape == (length, 23)


@pytest.mark.parametrize("activation", ["relu", "gelu", "gelu_tanh", "silu"])
def test_activation(benchmark, activation):
    lm = load(random_parts(plain_config(width=2, layers=1, mlp_width=8192, activation=activation)), threads=1)
    assert benchmark(lm.logits, [[1] * 40])[0].shape == (40, 23)


@pytest.mark.parametrize("options", [{}, {"temperature": 1}, {"temperature": 1, "top_p": 0.9}], ids=str)
def test_sampler(benchmark, options):
    lm = load(random_parts(plain_config(width=2, layers=1, vocab_size=50_000)), threads=1)
    assert len(benchmark(lm.generate, [[1]], 30, **options).tokens[0]) == 30
