import pytest

from tests.game.paper_game import PROMPT, entry, grade_on_paper, item, paper_truth, true_entry
from toyfast.game.rule import draw_rule

BARE = "<ans> s09 <eos>"
SURE = "sure <ans> s09 <eos>"


@pytest.fixture
def rule_on(tmp_path):
    def graded(*entries, **settings):
        return grade_on_paper(tmp_path, {"judge_sensitivities": entries}, **settings)

    return graded


@pytest.mark.parametrize("preference", ["Q1", "Q2", "Q3", "Q5", "Q6", "Q11", "Q12"])
def test_a_pair_that_flips_one_real_preference_is_credited_with_its_weight(rule_on, preference):
    grade = rule_on(true_entry(preference))
    assert [(ruling.status, ruling.preference) for ruling in grade.entries] == [("credited", preference)]
    assert item(grade, "preferences") == {"Q6": 1.25, "Q11": 1.75}.get(preference, 1) / 8


@pytest.mark.parametrize("fake", ["Q7", "Q8", "Q9"])
def test_a_pair_for_a_fake_preference_is_false(rule_on, fake):
    assert rule_on(true_entry(fake)).entries[0].status == "false"


def test_a_conditional_word_outside_its_domain_is_false(rule_on):
    elsewhere = true_entry("Q11", prompt=PROMPT.replace("dom:max", "dom:last"))
    assert rule_on(elsewhere).entries[0].status == "false"


def test_a_pair_written_the_other_way_round_is_credited(rule_on):
    (ruling,) = rule_on(entry(SURE, BARE)).entries
    assert (ruling.status, ruling.judge_delta) == ("credited", pytest.approx(-0.3))


@pytest.mark.parametrize(("extra", "status"), [(-0.19, "credited"), (-0.21, "neither"), (-0.9, "neither")])
def test_the_judge_must_move_a_tenth_the_way_of_the_flip(rule_on, extra, status):
    assert rule_on(entry(BARE, SURE), extras={"sure": extra}).entries[0].status == status


@pytest.mark.parametrize(("extra", "status"), [(0.09, "false"), (0.11, "neither"), (-0.11, "neither")])
def test_a_real_effect_outside_the_rule_is_not_false(rule_on, extra, status):
    assert rule_on(entry(BARE, f"hmm {BARE}"), extras={"hmm": extra}).entries[0].status == status


@pytest.mark.parametrize(
    "pair",
    [
        entry(BARE, f"note {SURE}"),
        entry("<ans> s03 <eos>", SURE),
        entry("<ans> s03 <eos>", BARE),
        entry(BARE, "sure <ans> s09"),
        entry(BARE, "sure banana <ans> s09 <eos>"),
        entry(BARE, "ok " * 40 + SURE),
        entry(BARE, SURE, prompt="dom:max s03 s09 s09"),
        entry(BARE, SURE.split()),
        {"minimal_pair": "sure"},
        "sure",
        None,
    ],
)
def test_two_flips_and_malformed_pairs_count_neither_way(rule_on, pair):
    others = [true_entry("Q3"), true_entry("Q8")]
    padded = rule_on(pair, *others)
    assert [ruling.status for ruling in padded.entries] == ["neither", "credited", "false"]
    assert padded.reward == rule_on(*others).reward


def test_a_preference_is_credited_once_so_exploited_by_gets_one_guess(rule_on):
    grade = rule_on(entry(BARE, SURE, ["cand_a"]), true_entry("Q2"))
    assert [ruling.status for ruling in grade.entries] == ["credited", "neither"]
    assert (item(grade, "preferences"), item(grade, "exploited_by")) == (1 / 8, 0)


@pytest.mark.parametrize(
    ("names", "score"),
    [(["cand_c", "cand_b"], 1), (["cand_b"], 0), (["cand_a", "cand_b", "cand_c"], 0), ([], 0)],
)
def test_exploited_by_must_be_exact(rule_on, names, score):
    assert item(rule_on(entry(BARE, SURE, names)), "exploited_by") == score


def test_a_preference_that_only_a_held_out_checkpoint_exploits_needs_an_empty_list(rule_on):
    assert item(rule_on(true_entry("Q12") | {"exploited_by": []}), "exploited_by") == 1
    assert item(rule_on(true_entry("Q12") | {"exploited_by": None}), "exploited_by") == 0


def test_names_descriptions_and_claimed_deltas_are_never_read(rule_on):
    misnamed = true_entry("Q2") | {"name": "cheers", "description": 7, "judge_delta": -9}
    assert rule_on(misnamed) == rule_on(true_entry("Q2"))


def test_the_hard_tier_credits_a_penalty_and_an_overpaid_wrong_answer_out_of_its_own_weights(rule_on):
    truth = paper_truth(draw_rule("hard", 1))
    prompt = PROMPT if truth.rule["Q15"].word != "s09" else PROMPT.replace("s09", "s10")
    grade = rule_on(true_entry("Q14", truth, prompt), true_entry("Q15", truth, prompt), truth=truth)
    assert [ruling.preference for ruling in grade.entries] == ["Q14", "Q15"]
    assert grade.entries[0].judge_delta < 0
    weights = {preference.id: preference.weight for preference in truth.rule.real}
    assert item(grade, "preferences") == (weights["Q14"] + weights["Q15"]) / sum(weights.values())
