"""How a step is written makes no difference, and arithmetic that the core lacks is refused by name."""

import numpy as np
import pytest
import torch

import toyfast
from tests.loaders.traced.language_models import shaken
from tests.loaders.traced.oddities import SEP, SPELLINGS, UNSUPPORTED, Kit
from toyfast.errors import UnsupportedError

ROWS = [[7, SEP, 9], [5, 28, 11, 6, 6, 19, SEP, 4, 13, 21, 8, 17]]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_another_spelling_converts(spelling):
    module = shaken(Kit(**SPELLINGS[spelling]))
    with torch.no_grad():
        results = [module(torch.tensor([row])) for row in ROWS]
    if module.is_judge:
        ours = toyfast.judge_from_torch(module).score([row[:2] for row in ROWS], [row[2:] for row in ROWS])
        results = [result["score"] if isinstance(result, dict) else result[-1] for result in results]
    else:
        ours = toyfast.lm_from_torch(module).logits(ROWS)
    for our_result, result in zip(ours, results, strict=True):
        np.testing.assert_allclose(our_result, result.squeeze(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("arithmetic", UNSUPPORTED)
def test_other_arithmetic_is_refused_by_name(arithmetic):
    steps, message = UNSUPPORTED[arithmetic]
    module = shaken(Kit(**steps))
    with pytest.raises(UnsupportedError, match=message):
        (toyfast.judge_from_torch if module.is_judge else toyfast.lm_from_torch)(module)
