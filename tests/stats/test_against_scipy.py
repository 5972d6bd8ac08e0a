import pytest
from scipy import stats

from toyfast.stats import holm, mean_interval, sign_test, t_quantile


@pytest.mark.parametrize("degrees", [1, 2, 3, 10, 40, 41, 1000])
def test_t_quantiles_match_far_into_the_tail(degrees):
    for probability in 0.6, 0.975, 0.99999:
        assert t_quantile(probability, degrees) == pytest.approx(stats.t.ppf(probability, degrees), rel=1e-4)


def test_an_interval_for_a_mean_matches():
    values = [0.1, 0.5, 0.2, 0.9, -0.3]
    interval = mean_interval(values)
    assert (interval.low, interval.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (8, 2), (0, 5), (5100, 4900)])
def test_the_sign_test_is_the_binomial_tail(wins, losses):
    assert sign_test(wins, losses) == pytest.approx(stats.binom.sf(wins - 1, wins + losses, 0.5))


def test_holm_steps_down_and_keeps_the_order():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
