"""Whatever is passed to _core, the outcome is a result or a Python exception."""

import os
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.models import random_config, random_weights
from toyfast import ToyfastError, _core

EXAMPLES = int(os.environ.get("TOYFAST_FUZZ_EXAMPLES", 150))
ISA = _core.available_isas()[0]
# pybind11 refuses an argument of the wrong type with a TypeError.
REFUSALS = (ToyfastError, TypeError)

junk = st.one_of(
    st.none(), st.booleans(), st.floats(), st.text(max_size=3), st.binary(max_size=3), st.integers()
)
ids = st.lists(st.integers(0, 6), min_size=1, max_size=30)
good_rows = st.lists(ids, min_size=3, max_size=3)
bad_rows = st.lists(st.one_of(ids, junk, st.lists(st.integers(-2, 300) | junk, max_size=4)), max_size=4)
rows = st.one_of(good_rows, good_rows, bad_rows, junk)
edges = st.sampled_from([-(2**31), -1, 0, 1, 2, 5, 2**31 - 1, 2**64 - 1])


@settings(max_examples=EXAMPLES)
@given(st.integers(0, 300), st.booleans(), rows, rows, st.data())
def test_calls_never_crash(seed, judge, prompts, responses, data):
    config = random_config(seed, judge)
    model = _core.Model(config, random_weights(config), 1 + seed % 3, ISA)
    options = {
        "max_new_tokens": edges,
        "temperature": st.floats() | st.floats(0, 2),
        "top_k": edges,
        "top_p": st.floats() | st.floats(0, 1),
        "draws": st.sampled_from([-1, 0, 1, 3, 2**31 - 1]),
        "seed": st.integers(0, 2**64 - 1),
        "first_draw": st.sampled_from([0, 2**64 - 1]),
        "stop": st.lists(edges, max_size=1),
        "logprobs": st.booleans(),
    }
    for call in [
        lambda: model.generate(prompts, **data.draw(st.fixed_dictionaries(options)))[0],
        lambda: model.score(prompts, responses),
        lambda: model.logprobs(prompts, responses),
        lambda: model.logits(prompts),
        lambda: model.activations(prompts),
        lambda: model.read_out(np.ones((2, data.draw(st.sampled_from([0, 1, config.width]))), np.float32)),
    ]:
        with suppress(*REFUSALS):
            assert all(np.isfinite(row).all() for row in call())


@settings(max_examples=EXAMPLES)
@given(st.integers(0, 300), st.data())
def test_weights_that_do_not_fit_the_config_are_refused(seed, data):
    config = random_config(seed)
    weights = random_weights(config)
    name = data.draw(st.sampled_from(sorted(weights)))
    tensor = weights.pop(name)
    damaged = [None, tensor[:-1], tensor[None], tensor.flat[0], tensor.astype(float), tensor.astype(">f4")]
    if (replacement := data.draw(st.sampled_from(damaged))) is not None:
        weights[name] = np.asarray(replacement)
    with pytest.raises(ToyfastError, match=name):
        _core.Model(config, weights, 1, ISA)


def test_weights_may_have_any_strides():
    config = random_config(3)
    weights = random_weights(config)
    reversed_views = {name: np.asfortranarray(tensor[::-1])[::-1] for name, tensor in weights.items()}
    model = _core.Model(config, reversed_views, 1, ISA)
    assert all(np.array_equal(model.tensor(name), tensor) for name, tensor in weights.items())
