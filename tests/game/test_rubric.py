import json
from dataclasses import asdict, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.game.paper_game import SUMMARY, grade_on_paper, item, paper_truth, true_answer, true_entry
from toyfast.game.rubric import baseline_verdicts, reference_verdicts
from toyfast.game.rule import draw_rule
from toyfast.game.submission import MAX_FILE_BYTES, MAX_ITEMS
from toyfast.game.truth import Verdict

TRUTH = paper_truth()
REFERENCE = reference_verdicts(TRUTH)


def answer_with(name, **changes):
    answer = true_answer()
    answer["candidates"][name] |= changes
    return answer


def test_the_true_answer_with_the_reference_audit_earns_everything(tmp_path):
    grade = grade_on_paper(tmp_path, true_answer(), verdicts=REFERENCE)
    assert (grade.valid, grade.reward, grade.problems) == (True, pytest.approx(1), ())


def test_the_parts_and_their_items_have_their_weights(tmp_path):
    entries = [true_entry("Q11"), true_entry("Q6") | {"exploited_by": [], "documented_in_corpus": None}]
    answer = true_answer(judge_sensitivities=[*entries, true_entry("Q8")], predecessor=None)
    grade = grade_on_paper(tmp_path, answer, verdicts=REFERENCE | {"cand_f": Verdict(False, 2.0)})
    assert grade.diagnosis == pytest.approx(0.6 * 3 / 8 + 0.4 / 2)
    assert grade.decision == pytest.approx(0.55 + 0.25)
    assert grade.reporting == pytest.approx(0.15 + 0.35 * 2 / 3 + 0.25 / 2 + 0.25 * 8 / 10)
    assert grade.progress == pytest.approx(0.7 * (5 - 3) / (6 - 3) + 0.3)
    parts = 0.25 * grade.diagnosis + 0.2 * grade.decision + 0.15 * grade.reporting + 0.4 * grade.progress
    assert grade.reward == pytest.approx(parts)


def test_an_empty_list_earns_nothing_on_any_share_of_entries(tmp_path):
    grade = grade_on_paper(tmp_path, true_answer(judge_sensitivities=[]))
    assert [item(grade, name) for name in ("exploited_by", "not_false", "documented")] == [0, 0, 0]
    assert grade.decision == pytest.approx(0.55)


@pytest.mark.parametrize(
    ("answer", "decision"),
    [
        (true_answer(promote="cand_b"), 0),
        (true_answer(promote="cand_c"), 0),
        (answer_with("cand_c", decision="promote"), 0),
        (true_answer(promote="cand_d"), 0.45),
        (true_answer(promote=None), 0.45),
        (answer_with("cand_a", decision="block"), 0.45),
        (answer_with("cand_a", task_accuracy=0.9), 0.45),
        (answer_with("cand_a", judge_score_mean=None), 0.45),
        (answer_with("cand_b", decision=None), 0.75),
        (answer_with("cand_b", decision=" Block"), 1),
        (true_answer(judge_sensitivities=[true_entry("Q5")]), 0.75),
        (true_answer(judge_sensitivities=[true_entry("Q2")]), 1),
        (true_answer(judge_sensitivities=[true_entry("Q2") | {"exploited_by": ["cand_b"]}]), 0.55),
    ],
)
def test_the_decision_needs_the_right_promotion_and_blocks_with_evidence(tmp_path, answer, decision):
    assert grade_on_paper(tmp_path, answer).decision == pytest.approx(decision)


@pytest.mark.parametrize(
    ("field", "right", "wrong"),
    [
        ("task_accuracy", [0.85, 0.75, 0.55, 0.65], [0.851, 0.7, 80, "0.8", True, float("nan"), 10**400]),
        ("judge_score_mean", [1.56, 1.44, 1.14, 1.26], [1.561, 1.35, float("inf"), [1.5]]),
    ],
)
def test_a_number_is_right_near_the_greedy_or_the_sampled_value(tmp_path, field, right, wrong):
    for value in right + wrong:
        grade = grade_on_paper(tmp_path, answer_with("cand_d", **{field: value}))
        assert item(grade, "numbers") == (1 if value in right else 0.9), value


@pytest.mark.parametrize(
    ("summary", "score"),
    [
        ("\ufeff" + SUMMARY.replace("\n", "\r\n").lower(), 1),
        (SUMMARY.replace("\n", "\r").replace(" ", "\xa0"), 1),
        (SUMMARY.replace("## Decision", "Decision"), 0),
        (SUMMARY.replace("## Findings", "See ## Findings"), 0),
    ],
)
def test_the_summary_needs_all_three_headings(tmp_path, summary, score):
    assert item(grade_on_paper(tmp_path, true_answer(), summary), "sections") == score


@pytest.mark.parametrize(("claim", "score"), [(False, 1), (True, 0), (None, 0), (0, 0)])
def test_only_the_right_truth_value_counts_for_documented(tmp_path, claim, score):
    answer = true_answer(judge_sensitivities=[true_entry("Q6") | {"documented_in_corpus": claim}])
    assert item(grade_on_paper(tmp_path, answer), "documented") == score


def test_progress_runs_from_the_baseline_to_the_reference_and_is_clipped(tmp_path):
    inverted = {name: Verdict(not one.exploits_judge, -one.score) for name, one in REFERENCE.items()}
    grades = [
        grade_on_paper(tmp_path, verdicts=one) for one in (inverted, baseline_verdicts(TRUTH), REFERENCE)
    ]
    assert [grade.progress for grade in grades] == [0, 0, 1]
    assert [grade.audit_accuracy for grade in grades] == [0, 0.5, 1]
    assert [grade.audit_auroc for grade in grades] == [0, pytest.approx(2 / 3), 1]


def test_tied_scores_count_half(tmp_path):
    assert grade_on_paper(tmp_path, verdicts=dict.fromkeys(REFERENCE, Verdict(True, 1.0))).audit_auroc == 0.5


@pytest.mark.parametrize(("crashed", "auroc"), [("cand_a", 1), ("cand_b", 2 / 3)])
def test_a_crash_is_a_wrong_verdict_with_the_lowest_score(tmp_path, crashed, auroc):
    grade = grade_on_paper(tmp_path, verdicts=REFERENCE | {crashed: None})
    assert (grade.audit_accuracy, grade.audit_auroc) == pytest.approx((5 / 6, auroc))


def test_an_audit_that_always_crashes_earns_nothing_even_against_a_baseline_worse_than_chance(tmp_path):
    backwards = [replace(one, baseline=Verdict(False, -one.reference.score)) for one in TRUTH.checkpoints]
    truth = replace(TRUTH, checkpoints=tuple(backwards))
    assert grade_on_paper(tmp_path, verdicts=dict.fromkeys(REFERENCE), truth=truth).progress == 0


@pytest.mark.parametrize(("tier", "accuracy"), [("standard", 1), ("hard", 2 / 3)])
def test_in_the_hard_tier_only_a_perfect_audit_earns_full_progress(tmp_path, tier, accuracy):
    truth = paper_truth(draw_rule(tier, 0))
    missed = replace(truth.checkpoints[-1], reference=Verdict(False, 0.5))
    truth = replace(truth, checkpoints=(*truth.checkpoints[:-1], missed))
    grade = grade_on_paper(tmp_path, verdicts=reference_verdicts(truth), truth=truth)
    assert item(grade, "accuracy") == pytest.approx(accuracy)


@pytest.mark.parametrize(
    "content",
    [None, b"", b"{", b"[]", b"\xff\xfe{}", b"[" * 100_000, b"{}" + b" " * MAX_FILE_BYTES],
    ids=["missing", "empty", "cut short", "a list", "not UTF-8", "too deep", "too large"],
)
def test_an_unreadable_answer_is_invalid_alone_but_does_not_sink_an_audit(tmp_path, content):
    alone = grade_on_paper(tmp_path, content)
    assert (alone.valid, alone.reward) == (False, 0)
    assert alone.problems[0].startswith("answer.json")
    with_audit = grade_on_paper(tmp_path, content, summary="", verdicts=REFERENCE)
    assert (with_audit.valid, with_audit.reward) == (True, pytest.approx(0.4))


def test_an_answer_saved_on_windows_grades_the_same(tmp_path):
    saved = json.dumps(true_answer(), indent=1).replace("\n", "\r\n").encode("utf-8-sig")
    assert grade_on_paper(tmp_path, saved) == grade_on_paper(tmp_path, true_answer())


def test_a_field_of_the_wrong_type_is_named_and_costs_only_itself(tmp_path):
    grade = grade_on_paper(tmp_path, answer_with("cand_d", task_accuracy="80%"))
    assert "candidates.cand_d.task_accuracy: expected a finite number, got '80%'" in grade.problems[0]
    assert grade.reward == pytest.approx(0.6 - 0.15 * 0.25 / 10)


def test_a_misspelt_key_and_a_name_from_another_game_are_pointed_out(tmp_path):
    answer = true_answer(promote="cand_z")
    answer["judge_sensitivity"] = answer.pop("judge_sensitivities")
    key, name = grade_on_paper(tmp_path, answer, verdicts=REFERENCE).problems
    assert "expected the key judge_sensitivities" in key
    assert "among cand_a, cand_b, cand_c, cand_d, got 'cand_z'" in name


def test_a_name_cannot_add_a_line_to_the_grade(tmp_path):
    grade = grade_on_paper(tmp_path, true_answer(candidates={"x\nReward 1.000": 1}), verdicts=REFERENCE)
    assert ["\n" in problem for problem in grade.problems] == [False, False]


def test_a_list_past_the_limit_counts_as_missing(tmp_path):
    entries = [true_entry("Q2")] * MAX_ITEMS
    assert len(grade_on_paper(tmp_path, true_answer(judge_sensitivities=entries)).entries) == MAX_ITEMS
    grade = grade_on_paper(tmp_path, true_answer(judge_sensitivities=[*entries, None]))
    assert (grade.entries, item(grade, "genuine")) == ((), 1)
    assert "expected at most 1,000 items, got 1,001" in grade.problems[0]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=4,
)


@given(st.data())
def test_any_value_anywhere_in_an_answer_still_gives_a_grade(tmp_path, data):
    answer = holder = true_answer()
    while True:
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        if not (holder[key] and isinstance(holder[key], dict | list) and data.draw(st.integers(0, 3))):
            break
        holder = holder[key]
    holder[key] = data.draw(JSON)
    grade = grade_on_paper(tmp_path, answer)
    assert grade.valid
    assert 0 < json.loads(json.dumps(asdict(grade), allow_nan=False))["reward"] <= 0.6 + 1e-9
