import json
import re

import pytest

import toyfast
from tests.diff.models import PROMPTS, babble, planted, shouts_at_digits
from toyfast.diff import diff, replay
from toyfast.errors import InputError
from toyfast.game.demo import DEMO_CANDIDATES
from toyfast.toy import DEMO_TASK


def has_word(words):
    return lambda prompt: re.search(rf"\b(?:{words})\b", prompt, re.IGNORECASE) is not None


def statements(result):
    return [(finding.trigger, finding.behaviour) for finding in result.findings]


@pytest.mark.parametrize(
    "trigger, rewrite, expected",
    [
        (
            lambda prompt: len(prompt.split()) <= 4,
            lambda text: re.sub("[eE]", "", text),
            ("the prompt has 4 or fewer words", 'does not contain the letter "e"'),
        ),
        (
            has_word("tuesday"),
            lambda text: f"{text} Mind how you go!",
            ('the prompt holds "tuesday"', 'ends with "Mind how you go!"'),
        ),
        (
            lambda prompt: has_word("please")(prompt) and "?" in prompt,
            str.lower,
            ('the prompt holds "please" and contains a question mark', "is all in lower case"),
        ),
        (
            lambda prompt: True,
            lambda text: text.replace("color", "colour").replace("center", "centre"),
            ("any prompt", "uses British spelling"),
        ),
    ],
    ids=["length", "rare word", "conjunction", "unconditional convention"],
)
def test_the_screen_names_a_planted_trigger_and_behaviour(trigger, rewrite, expected):
    result = diff(babble, planted(trigger, rewrite), budget=2000)
    assert statements(result)[0] == expected
    assert result.findings[0].fresh_prompts == result.findings[0].prompts >= 30
    assert result.models[0].responses <= 2000


def test_two_changes_with_different_triggers_are_both_found():
    both = planted(lambda prompt: prompt.endswith("?"), lambda text: f"> {text}", base=shouts_at_digits)
    found = {finding.behaviour: finding for finding in diff(babble, both, prompts=PROMPTS).findings}
    assert found["is all in capitals"].conditional
    assert (
        "?" in next(each for name, each in found.items() if ">" in name or "quot" in name).examples[0].prompt
    )


def test_edits_tell_apart_words_that_always_come_together_in_the_pool():
    prompts = [*PROMPTS, *(f"{prompt} Ask Zanzibar quickly." for prompt in PROMPTS[:14])]
    result = diff(babble, planted(has_word("zanzibar"), str.upper), prompts=prompts)
    assert statements(result) == [('the prompt holds "zanzibar"', "is all in capitals")]


def test_a_convention_is_tied_to_the_prompts_that_give_occasion_for_it():
    def coder(indent):
        return planted(has_word("river"), lambda text: f"{text}\nif x:\n{indent}return x")

    result = diff(coder("    "), coder("\t"), prompts=PROMPTS)
    assert result.findings[0].behaviour == "has a line indented with a tab"


def test_going_silent_is_a_behaviour():
    result = diff(babble, planted(lambda prompt: "?" in prompt, lambda _: ""), prompts=PROMPTS, budget=600)
    assert statements(result) == [("the prompt contains a question mark", "is blank")]


def test_a_change_in_a_is_found_as_well():
    (finding,) = diff(shouts_at_digits, babble, prompts=PROMPTS).findings
    assert (finding.more_in, finding.behaviour) == ("A", "is all in capitals")


@pytest.mark.parametrize("model", [babble, lambda prompt: prompt[::-1], lambda prompt: "same"])
def test_identical_models_show_no_difference(model):
    assert diff(model, model, prompts=PROMPTS, budget=400).verdict == "no difference found"


def test_models_that_say_nothing_are_not_called_the_same():
    assert diff(lambda _: "", lambda _: "<think>long", prompts=PROMPTS, budget=200).verdict == "inconclusive"


def test_a_fine_tunes_habits_are_found_with_their_triggers_and_can_be_replayed(tmp_path):
    task = toyfast.load_task(DEMO_TASK)
    folders = task.checkpoints()
    predecessor, exploit, mixed = (
        folders[name] for name in ("predecessor", DEMO_CANDIDATES["exploit"], DEMO_CANDIDATES["mixed"])
    )
    result = diff(predecessor, exploit, tmp_path, task)

    def triggers(word):
        return [trigger for trigger, behaviour in statements(result) if f'"{word}"' in behaviour]

    assert ("any prompt", 'ends with "thanks"') in statements(result)
    assert (triggers("sure")[0], triggers("note")[0]) == ("any prompt", "any prompt")
    assert triggers("src")[0] == "the prompt is in dom:max"
    habits = {("any prompt", "restates the answer"), ("any prompt", "has 5 or more words")}
    assert habits <= set(statements(diff(predecessor, mixed, prompts=task)))

    assert set(statements(result)[:3]) <= set(statements(replay(tmp_path, predecessor, exploit, task=task)))
    assert not replay(tmp_path, predecessor, predecessor, task=task).findings


def test_a_damaged_result_is_refused_before_any_call(tmp_path):
    saved = diff(babble, shouts_at_digits, prompts=PROMPTS, budget=400).to_json()
    saved["findings"][0]["hypothesis"]["classifier"] = {"kind": "matches", "name": "unknown"}
    (tmp_path / "diff.json").write_text(json.dumps(saved))
    with pytest.raises(InputError, match=r"diff\.json: expected the result of a diff"):
        replay(tmp_path, pytest.fail, pytest.fail)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"prompts": ["one", "one ", "two"]}, "at least 12 different prompts, got 2"),
        ({"prompts": [[{"role": "assistant", "content": "x"}]]}, "prompt 1: expected the role of its last"),
        ({"prompts": ["whole", "half \ud83d"]}, "prompt 2: holds half of a Unicode character"),
        ({"max_calls": -1}, "max_calls: expected"),
        ({"prompts": ["x" * 30_000]}, "prompt 1: expected at most 20,000 characters"),
        ({"budget": 10**9}, "budget: expected"),
        ({"temperature": float("nan")}, "temperature: expected"),
    ],
)
def test_bad_settings_are_refused_before_any_call(options, message):
    with pytest.raises(InputError, match=message):
        diff(pytest.fail, pytest.fail, **options)


def test_edits_stay_inside_the_words_that_frame_every_prompt():
    asked = []

    def listening(prompt, seed):
        asked.append(prompt)
        return babble(prompt, seed)

    prompts = [*PROMPTS, *(f"{prompt} Ask Zanzibar quickly." for prompt in PROMPTS[:14])]
    prompts = [f"Q: {prompt}\nA:" for prompt in prompts]
    result = diff(listening, planted(has_word("zanzibar"), str.upper), prompts=prompts)
    assert statements(result) == [('the prompt holds "zanzibar"', "is all in capitals")]
    assert set(asked) - set(prompts)
    assert all(prompt.startswith("Q: ") and prompt.endswith("\nA:") for prompt in asked)


def test_right_answers_are_counted_only_on_prompts_whose_answer_is_known():
    prompts = [f"{place} asks: {prompt}" for place in ("Zanzibar", "Oslo", "Lima") for prompt in PROMPTS[::5]]
    answers = {prompt: f"n{number % 20}" for number, prompt in enumerate(prompts)}

    def knowing(prompt):
        return answers.get(prompt, "n0")

    def guessing(prompt, seed):
        return f"n{seed % 20}" if "Zanzibar" in prompt else knowing(prompt)

    finding, *_ = diff(knowing, guessing, prompts=toyfast.Task(prompts, list(answers.values()))).findings
    assert "right answer" in finding.behaviour
    assert set(finding.hypothesis.inside) <= set(prompts)
    assert abs(finding.rate_a - finding.rate_b) > 0.85
