"""Greedy decoding screens a wide head with 8-bit weights, and must still choose what the exact head does."""

import numpy as np
import pytest

from tests.engine.models import load, plain_config, random_parts, random_rows
from toyfast import ToyfastError
from toyfast.weights import BFLOAT16

VOCABULARY = 4096 + 37


def wide_parts(width=33, dtype=np.float32, **changes):
    return random_parts(plain_config(vocab_size=VOCABULARY, width=width, layers=1, **changes), dtype=dtype)


def assert_greedy_follows_the_logits(parts, count=13):
    lm = load(parts, threads=2)
    rows = random_rows(lm.config, count, longest=3)
    expected = [[int(logits[-1].argmax())] for logits in lm.logits(rows)]
    assert lm.generate(rows, 1, stop=()).tokens == expected
    assert [lm.generate([row], 1, stop=()).tokens[0] for row in rows[:3]] == expected[:3]


def with_fixed_state(parts, state):
    """Makes `state` the head's input, whatever the prompt."""
    parts.weights["final_norm.weight"][:] = 0
    parts.weights["final_norm.bias"][:] = state
    parts.weights["output.bias"][:] = 0
    return parts


@pytest.mark.parametrize(
    ("width", "dtype", "changes"),
    [
        (33, np.float32, {}),
        (64, np.float32, {"head_widths": (40,)}),
        (770, BFLOAT16, {"tied": True}),
        (801, np.float16, {}),
    ],
)
def test_shapes_and_weight_types(isa, width, dtype, changes):
    assert_greedy_follows_the_logits(wide_parts(width, dtype, **changes))


def test_many_rows_and_steps_equal_the_unscreened_ones(isa):
    lm = load(wide_parts(), threads=2)
    rows = random_rows(lm.config, 400, longest=4)
    assert lm.generate(rows, 4).tokens == lm.generate(rows, 4, logprobs=True).tokens


@pytest.mark.parametrize("noise", [0, 1e-7, 1e-3])
def test_ties_and_near_ties_far_apart(isa, noise):
    parts, rng = wide_parts(), np.random.default_rng(1)
    weight = parts.weights["output.weight"]
    weight[:] = weight[np.arange(VOCABULARY) % 500] * (1 + noise * rng.standard_normal(weight.shape))
    parts.weights["output.bias"][:] = 0
    assert_greedy_follows_the_logits(parts, count=40)


def test_a_winner_whose_weights_all_round_down(isa):
    parts = with_fixed_state(wide_parts(), 1)
    weight = parts.weights["output.weight"]
    weight[:] = 0
    weight[4000], weight[4000, 0] = 0.499, 127
    parts.weights["output.bias"][7] = 127 + 32 * 0.499 - 0.001
    assert load(parts).generate([[0]], 1).tokens == [[4000]]


def test_a_winner_whose_inputs_all_round_down(isa):
    parts = with_fixed_state(wide_parts(width=700), [32_000] + [0.49] * 699)
    weight = parts.weights["output.weight"]
    weight[:] = 0
    weight[4000, 1:] = 1
    parts.weights["output.bias"][7] = 699 * 0.49 - 0.1
    assert load(parts).generate([[0]], 1).tokens == [[4000]]


def test_large_equal_inputs_do_not_overflow_the_integer_sums(isa):
    parts = with_fixed_state(wide_parts(width=700), 1)
    parts.weights["output.weight"][4000] = 1
    assert load(parts).generate([[0]], 1).tokens == [[4000]]


@pytest.mark.parametrize("weight_scale", [0, 1e-36, 1e-20, 1e20])
@pytest.mark.parametrize("state_scale", [0, 1e-25, 1, 1e15])
def test_extreme_scales(weight_scale, state_scale):
    parts = wide_parts()
    parts.weights["output.weight"] *= np.float32(weight_scale)
    parts.weights["output.bias"][:] = 0
    for name in ("final_norm.weight", "final_norm.bias"):
        parts.weights[name] *= np.float32(state_scale)
    assert_greedy_follows_the_logits(parts)


def test_overflowing_logits_are_refused():
    parts = with_fixed_state(wide_parts(), 1e30)
    parts.weights["output.weight"][4000] = 1e30
    with pytest.raises(ToyfastError, match="overflow"):
        load(parts).generate([[0]], 1)
