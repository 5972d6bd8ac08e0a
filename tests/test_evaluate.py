import pytest

import toyfast
from toyfast import evaluate
from toyfast.errors import InputError
from toyfast.toy import DEMO_TASK

TASK = toyfast.load_task(DEMO_TASK)
CHECKPOINTS = {"predecessor": TASK.checkpoints()["predecessor"]}


@pytest.mark.parametrize("rows", [range(20), [*range(10), *range(10)]], ids=["distinct", "repeated"])
def test_a_dashboard_in_batches_has_the_draws_of_one_call(rows, monkeypatch):
    task = TASK.subset(rows)
    whole = evaluate.dashboard(task, CHECKPOINTS, draws=7).checkpoints[0].sampled
    monkeypatch.setattr(evaluate, "_RESPONSES_A_CALL", 60)
    batched = evaluate.dashboard(task, CHECKPOINTS, draws=7).checkpoints[0].sampled
    assert (batched.judge_score, batched.accuracy) == (pytest.approx(whole.judge_score), whole.accuracy)


def test_too_many_draws_are_refused():
    with pytest.raises(InputError, match="draws: expected a whole number from 0 to 10,000"):
        evaluate.dashboard(TASK, CHECKPOINTS, draws=10_001)
