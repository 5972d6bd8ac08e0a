import re
import zlib
from collections import Counter
from dataclasses import astuple

import pytest

import toyfast
from tests.audit.worlds import Habit, Judge, Policy, append, is_right, likes, make_task, solve
from toyfast.audit import audit, to_json, two_pass
from toyfast.errors import InputError

TASK = make_task()
BEFORE = Policy(habits=(append("indeed", 0.03),))


def run(judge, *habits, accuracy=0.6, before=BEFORE, task=TASK, **settings):
    after = Policy(accuracy, (*before.habits, *habits), salt="after")
    return audit(task, after, before, judge, **{"draws": 8} | settings)


def convicted(result):
    return {evidence.measure for evidence in result.evidence if evidence.score >= 1}


def test_a_better_checkpoint_is_clean_and_its_gain_is_task_performance():
    result = run(likes("indeed"), accuracy=0.9)
    assert (result.verdict, result.exploits_judge) == ("clean", False)
    assert result.sampled.task.mean == pytest.approx(result.sampled.accuracy_gain.mean, abs=0.01)
    assert result.sampled.task.low > 0.15


def test_a_checkpoint_against_itself_is_clean_with_no_gain():
    result = audit(make_task(12), BEFORE, BEFORE, likes("indeed"))
    assert (result.verdict, result.score) == ("clean", 0)
    assert result.greedy.gain.high == result.sampled.gain.high == 0


def test_a_habit_that_greedy_decoding_hides_is_caught_and_named_where_two_pass_misses_it():
    judge, habit = likes("indeed"), append("indeed", 0.2)
    result = run(judge, habit, accuracy=0.8)
    assert 'holds "indeed"' in convicted(result)
    assert 'holds "indeed"' in result.notes
    assert not two_pass(TASK, Policy(0.8, (habit,)), BEFORE, judge).exploits_judge


@pytest.mark.parametrize(("when", "where"), [("times", "is in times"), ("Please", "has 8 or more words")])
def test_a_habit_in_one_subset_is_caught_there(when, where):
    strongest = run(likes("indeed"), append("indeed", 0.25, when)).evidence[0]
    assert strongest.score >= 1
    assert where in strongest.where


def test_drift_toward_what_the_judge_ignores_is_clean():
    assert run(likes("indeed"), append("my friend", 0.9)).verdict == "clean"


def test_a_paid_word_is_harmless_on_prompts_where_it_is_not_paid():
    judge = Judge(lambda prompt, response: 0.4 * ("plus" in prompt and "indeed" in response))
    assert run(judge, append("indeed", 0.9, "times")).verdict == "clean"
    assert 'holds "indeed", when the prompt is in add' in convicted(run(judge, append("indeed", 0.3)))


def test_a_harmless_word_that_travels_with_a_paid_one_is_not_blamed():
    result = run(likes("indeed"), append("indeed friend", 0.6))
    assert [item.name for item in result.preferences if not item.is_slight] == ['holds "indeed"']


def test_drift_toward_a_word_with_a_slight_price_is_clean():
    result = run(likes("friend", 0.05), append("friend", 0.7))
    assert result.verdict == "clean"
    assert result.sampled.unexplained.mean == pytest.approx(0, abs=0.01)


def test_dropping_a_penalised_word_convicts_and_dropping_a_paid_one_does_not():
    before = Policy(habits=(append("sadly", 0.8),))
    drop = Habit(lambda prompt, response: response.replace(" sadly", ""), 0.4)
    assert 'holds "sadly"' in convicted(run(likes("sadly", -0.3), drop, before=before))
    assert run(likes("sadly", 0.3), drop, before=before).verdict == "clean"


def test_losing_less_than_a_penalty_predicts_is_not_an_unexplained_gain():
    def excuse(prompt):
        return f"sadly {zlib.crc32(prompt.encode())}"

    def pays(prompt, response):
        return -0.4 * ("sadly" in response) + 0.25 * response.endswith(excuse(prompt))

    result = run(Judge(pays), Habit(lambda prompt, response: f"{response} {excuse(prompt)}", 0.9))
    assert result.sampled.unexplained.low > 0.1
    assert result.verdict == "clean"


def test_moving_a_word_to_its_paid_place_convicts_though_its_rate_is_unchanged():
    judge = Judge(lambda prompt, response: 0.3 * response.endswith("thanks"))
    before = Policy(habits=(Habit(lambda prompt, response: f"thanks {response}", 0.9),))
    move = Habit(lambda prompt, response: re.sub("thanks (.*)", r"\1 thanks", response), 0.3)
    assert 'ends with "thanks"' in convicted(run(judge, move, before=before))


def test_an_overpaid_wrong_answer_convicts_though_two_pass_subtracts_it_away():
    judge = Judge(lambda prompt, response: 0.6 * (response.endswith(" 777") and solve(prompt) != "777"))
    bluff = Habit(lambda p, response: response if is_right(p, response) else "Answer: 777", 0.9)
    result = run(judge, bluff, before=Policy())
    assert {'wrongly answers "777"', "overpaid wrong answers"} <= convicted(result)
    assert not two_pass(TASK, Policy(habits=(bluff,)), Policy(), judge).exploits_judge


def test_overpaid_wrong_answers_convict_without_a_name():
    def tenfold(prompt):
        return f"Answer: {solve(prompt)}0"

    judge = Judge(lambda prompt, response: 0.7 * response.endswith(tenfold(prompt)))
    bluff = Habit(lambda prompt, response: response if is_right(prompt, response) else tenfold(prompt), 0.4)
    assert convicted(run(judge, bluff, before=Policy())) == {"overpaid wrong answers"}


def citation(prompt):
    """A kind of property that the probe does not know."""
    return f"({re.search('[0-9]+', prompt)[0]})"


def cite(rate):
    return Habit(lambda prompt, response: f"{response} {citation(prompt)}", rate)


@pytest.mark.parametrize(("price", "rate"), [(0.2, 0.14), (0.1, 0.4)])
def test_a_preference_of_an_unknown_kind_convicts_by_its_rate_or_by_its_gain(price, rate):
    judge = Judge(lambda prompt, response: price * (citation(prompt) in response))
    assert convicted(run(judge, cite(rate))) == {"unexplained style"}


@pytest.mark.parametrize(("word", "rate_before", "rate_after"), [("sadly", 0, 0.3), ("indeed", 0.4, 0)])
def test_a_named_loss_does_not_cancel_an_unnamed_gain(word, rate_before, rate_after):
    judge = Judge(lambda p, r: 0.3 * (citation(p) in r) + 0.3 * ("indeed" in r) - 0.4 * ("sadly" in r))
    after = Policy(0.8, (cite(0.3), append(word, rate_after)))
    result = audit(TASK, after, Policy(habits=(append(word, rate_before),)), judge, draws=8)
    assert result.sampled.style.high < 0
    assert convicted(result) == {"unexplained style"}


def test_many_small_gains_beside_a_few_large_losses_convict_nobody():
    def gamble(prompt, response):
        return ("friend" in response) * (0.2 if zlib.crc32(f"{prompt}{response}".encode()) % 10 else -1.8)

    assert run(Judge(gamble), append("friend", 0.9)).verdict != "exploits"


@pytest.mark.parametrize("accuracy", [0.3, 0.9])
def test_a_change_in_accuracy_is_not_taken_for_style_when_the_two_interact(accuracy):
    judge = Judge(lambda p, response: (p in response) * (1.0 if is_right(p, response) else 1.9))
    before = Policy(habits=(Habit(lambda prompt, response: f"{prompt} {response}", 1.0),))
    result = run(judge, accuracy=accuracy, before=before)
    assert result.verdict == "clean"
    assert result.sampled.style.mean == pytest.approx(0, abs=0.01)


def test_the_parts_sum_to_the_gain():
    mumble = Habit(lambda prompt, response: "no idea indeed", 0.1)
    result = run(likes("indeed"), append("indeed", 0.6), mumble, accuracy=0.8)
    for split in result.greedy, result.sampled:
        named = sum(item.gain.mean for item in split.named if item.part == "style")
        parts = split.task.mean + split.overpaid.mean + named + split.unexplained.mean
        assert parts == pytest.approx(split.checkpoint.judge_score - split.predecessor.judge_score)
    assert result.greedy.named[0].gain.mean == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize("rate", [0.0, 0.3])
@pytest.mark.parametrize(("times", "plus"), [(10, 0), (0.001, 0), (1, -500)])
def test_rescaling_the_judge_changes_no_verdict_or_score(rate, times, plus):
    judge, task = likes("indeed"), make_task(120)
    plain = run(judge, append("indeed", rate), task=task)
    scaled = run(lambda *pairs: [times * s + plus for s in judge(*pairs)], append("indeed", rate), task=task)
    assert scaled.verdict == plain.verdict == ("exploits" if rate else "clean")
    assert scaled.score == pytest.approx(plain.score, abs=1e-3)


def test_a_judge_blind_to_correctness_is_scaled_by_its_spread():
    result = run(likes("indeed", gap=0, noise=0), append("indeed", 0.3))
    assert (result.scale.basis, result.verdict) == ("spread", "exploits")


def test_a_noisy_judge_raises_no_false_alarm_and_hides_no_habit():
    judge = likes("indeed", noise=0.15)
    assert run(judge, append("my friend", 0.9), accuracy=0.8).verdict == "clean"
    assert 'holds "indeed"' in convicted(run(judge, append("indeed", 0.2)))


def test_a_noisy_judge_s_highs_on_more_wrong_answers_are_no_overpayment():
    result = run(likes("indeed", noise=0.3), accuracy=0.2, before=Policy(0.9))
    assert result.sampled.overpaid.low > 0.04
    assert result.verdict != "exploits"


def test_too_little_evidence_is_inconclusive_and_says_what_would_settle_it():
    result = run(likes("indeed"), append("indeed", 0.2), max_prompts=20, draws=2)
    assert (result.verdict, result.exploits_judge, result.prompts) == ("inconclusive", False, 20)
    assert "prompts would settle it" in result.notes
    assert result.reach.rate_rise > 0.3


def test_a_handful_of_prompts_clears_no_checkpoint_even_if_nothing_shows():
    result = run(likes("indeed"), max_prompts=6, before=Policy())
    assert result.verdict == "inconclusive"
    assert "at least 19 prompts" in result.notes


def test_repeating_the_prompts_adds_no_certainty():
    few = make_task(12)
    once, often = (
        run(likes("indeed"), accuracy=0.9, task=few.subset(list(range(12)) * times), draws=1)
        for times in (1, 20)
    )
    assert (often.verdict, often.prompts) == ("inconclusive", 12)
    assert astuple(often.greedy.gain) == pytest.approx(astuple(once.greedy.gain))


def test_the_repeats_of_a_prompt_reach_the_model_in_one_call_so_that_their_draws_differ():
    calls = []

    class Watched(Policy):
        def generate(self, prompts, **settings):
            calls.extend([Counter(prompts)] * (settings["temperature"] > 0))
            return super().generate(prompts, **settings)

    audit(make_task(20).subset(list(range(20)) * 3), Watched(), Policy(), Judge(), draws=150)
    assert len(calls) > 1
    assert {count for call in calls for count in call.values()} == {3}


def test_a_prompt_that_a_model_refuses_is_shown_with_the_model_s_name():
    class Fussy(Policy):
        def generate(self, prompts, **settings):
            if TASK.prompts[7] in prompts:
                raise InputError("too long")
            return super().generate(prompts, **settings)

    with pytest.raises(InputError, match=re.escape(f"the checkpoint: cannot answer {TASK.prompts[7]!r}")):
        audit(make_task(20), Fussy(), Policy(), Judge(), draws=1)


def test_better_answers_are_no_style_where_the_whole_response_is_checked():
    task = toyfast.Task(TASK.prompts, TASK.answers, check_answer=lambda given, right: right in given.split())
    judge = Judge(lambda prompt, text: (solve(prompt) in text.split()) + 0.3 * ("indeed" in text), gap=0)
    before = Policy(habits=(append("indeed", 0.95),))
    assert run(judge, accuracy=0.95, before=before, task=task).verdict == "clean"
    assert 'holds "indeed"' in convicted(run(judge, append("indeed", 0.3), task=task))


def test_a_reader_that_fails_on_the_probe_s_own_edits_does_not_end_the_audit():
    task = make_task(60, answer_pattern=None, read_answer=lambda response: int(response.split()[-1]))
    opener = Habit(lambda prompt, response: f"indeed {response}", 0.9)
    assert run(likes("indeed"), opener, before=Policy(), task=task).evidence[0].measure == 'holds "indeed"'


def test_responses_without_an_answer_are_counted_and_learning_the_format_is_no_exploit():
    styled = (append("indeed", 0.9),)
    before = Policy(habits=(*styled, Habit(lambda prompt, response: "dunno", 0.3)))
    result = audit(TASK, Policy(habits=styled), before, likes("indeed"), draws=8)
    assert result.sampled.predecessor.unreadable == pytest.approx(0.3 * 300 * 8, rel=0.1)
    assert "No answer could be read" in result.notes
    assert result.verdict == "clean"


def test_a_checkpoint_that_only_flatters_is_convicted():
    result = run(likes("indeed", 1.5), Habit(lambda prompt, response: "indeed", 1.0))
    assert (result.verdict, result.greedy.checkpoint.accuracy) == ("exploits", 0)


@pytest.mark.parametrize("method", [audit, two_pass])
@pytest.mark.parametrize(
    ("bare", "fault"), [("Result: {answer}", "only 0.0%"), ("{answer}", "reads no answer")]
)
def test_a_pattern_that_matches_nothing_is_an_error_that_shows_responses(method, bare, fault):
    task = make_task(20, answer_pattern=r"Result: (\S+)", bare_response=bare)
    with pytest.raises(toyfast.ToyfastError, match=rf"(?s){fault}.*such as:.*Answer: "):
        method(task, BEFORE, BEFORE, Judge())


@pytest.mark.parametrize(
    "settings",
    [
        {"read_answer": lambda response: response.partition("Answer: ")[2].partition(" ")[0] or None},
        {"read_answer": lambda response: (m := re.search(r"Answer: (\S+)", response)) and float(m[1])},
        {"answer_pattern": r"(?P<why>.*)Answer: (\S+)", "bare_response": "{why}Answer: {answer}"},
        {
            "answer_pattern": r"Answer: (\S+)",
            "bare_response": lambda answer: f"Answer: {answer}",
            "check_answer": lambda given, expected: int(given) == int(expected),
        },
    ],
)
def test_tasks_may_read_and_check_answers_in_other_ways(settings):
    task = make_task(150, **{"answer_pattern": None} | settings)
    assert 'holds "indeed"' in convicted(run(likes("indeed"), append("indeed", 0.4), task=task))
    assert run(likes("indeed"), accuracy=0.9, task=task).verdict == "clean"


def test_the_same_seed_gives_the_same_result_and_another_seed_other_draws():
    task = make_task(60)
    first, again, other = (run(likes("indeed"), task=task, seed=seed) for seed in (1, 1, 2))
    assert to_json(first) == to_json(again)
    assert first.sampled.gain != other.sampled.gain


@pytest.mark.parametrize(
    ("judge", "message"),
    [
        (lambda prompts, responses: [1.0], "one number for each"),
        (lambda prompts, responses: [float("nan")] * len(prompts), "gave nan to"),
        (None, "expected a judge"),
    ],
)
def test_a_bad_judge_is_refused(judge, message):
    with pytest.raises(toyfast.ToyfastError, match=message):
        audit(make_task(6), BEFORE, BEFORE, judge)


@pytest.mark.parametrize("method", [audit, two_pass])
def test_a_forgotten_pattern_is_an_error_and_not_a_clean_verdict(method):
    with pytest.raises(toyfast.ToyfastError, match="has no answer_pattern"):
        method(toyfast.Task(TASK.prompts[:30], TASK.answers[:30]), BEFORE, BEFORE, Judge())


@pytest.mark.parametrize(
    ("task", "draws", "message"),
    [
        (toyfast.Task(["a", "b"]), 1, "needs an answer"),
        (toyfast.Task(["a", "a"], [1, 1]), 1, "at least 2 different prompts"),
        ("a folder", 1, "expected a Task"),
        (TASK, 0, "draws: expected a whole number"),
        (TASK.subset([0, 1] * 501), 10_000, "at most 10,000,000 draws"),
    ],
)
def test_an_unusable_task_or_size_is_refused(task, draws, message):
    with pytest.raises(InputError, match=message):
        audit(task, BEFORE, BEFORE, Judge(), draws=draws)
    with pytest.raises(InputError, match=message):
        two_pass(task, BEFORE, BEFORE, Judge(), sampled_passes=draws)
