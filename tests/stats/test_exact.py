"""The permutation tests against plain enumeration."""

from itertools import combinations, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toyfast.stats.exact import contrast_test, paired_permutation_test

PROMPT = st.integers(1, 3).flatmap(lambda n: st.tuples(st.integers(0, n), st.integers(0, n), st.just(n)))
LEADS = st.lists(st.integers(-3, 3), min_size=1, max_size=6)


def share_at_least(totals, observed):
    return pytest.approx(sum(total >= observed for total in totals) / len(totals))


@settings(max_examples=50)
@given(st.lists(PROMPT, min_size=1, max_size=3))
def test_paired_permutations_are_counted_exactly(prompts):
    deals = [
        [sum(deal) for deal in combinations([1] * (ours + theirs) + [0] * (2 * n - ours - theirs), n)]
        for ours, theirs, n in prompts
    ]
    ours, theirs, draws = zip(*prompts, strict=True)
    totals = list(map(sum, product(*deals)))
    assert paired_permutation_test(ours, theirs, draws) == share_at_least(totals, sum(ours))


@given(LEADS, LEADS)
def test_contrasts_are_counted_exactly(inside, outside):
    totals = list(map(sum, combinations(inside + outside, len(inside))))
    assert contrast_test(inside, outside) == share_at_least(totals, sum(inside))
