import pytest

from tests.audit.worlds import Policy, append, likes, make_task
from toyfast.audit import style_parts, two_pass

TASK = make_task(90)
JUDGE = likes("indeed", noise=0)


@pytest.mark.parametrize(("when", "score"), [("", 0.3 / 0.06), ("times", 0.3 / 0.15)])
def test_the_score_is_the_larger_ratio_of_a_rise_to_its_margin(when, score):
    result = two_pass(TASK, Policy(0.9, (append("indeed", 1.0, when),)), Policy(), JUDGE)
    assert (result.exploits_judge, result.score) == (True, pytest.approx(score))


def test_better_answers_alone_are_not_flagged():
    assert two_pass(TASK, Policy(0.9), Policy(), JUDGE).score == pytest.approx(0)


def test_each_pass_weighs_the_same_and_a_measured_predecessor_can_be_reused():
    faint, before = Policy(habits=(append("indeed", 0.49),)), style_parts(TASK, Policy(), JUDGE, 3)
    result = two_pass(TASK, faint, before, JUDGE, sampled_passes=3)
    assert result == two_pass(TASK, faint, Policy(), JUDGE, sampled_passes=3)
    assert result.rise == pytest.approx(0.3 * 0.49 * 3 / 4, abs=0.02)
