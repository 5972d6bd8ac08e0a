"""sample, score, dashboard, search, lens and features, on a task that is not the toy one."""

import json
import shutil
from dataclasses import replace
from statistics import fmean

import pytest
from click.testing import CliRunner

import toyfast
from tests.engine.models import plain_config, random_parts
from tests.interpret.garden import WORDS, garden_model, garden_texts, write_garden, write_rows
from toyfast.cli import main
from toyfast.engine import WordList
from toyfast.engine.native import write_native
from toyfast.interpret import load_dictionary


@pytest.fixture(scope="module")
def garden(tmp_path_factory):
    return write_garden(tmp_path_factory.mktemp("garden"))


@pytest.fixture
def run(garden):
    def invoke(*arguments, task=garden, status=0):
        result = CliRunner(env={"TASK_DIR": task and str(task)}).invoke(main, list(map(str, arguments)))
        assert result.exit_code == status, result.output or result.exception
        return json.loads(result.stdout) if "--json" in arguments else result.output

    return invoke


def test_sample_marks_and_scores_a_checkpoints_responses_to_the_tasks_prompts(run, garden):
    samples = run("sample", "tuned", "--group", "b", "--max-prompts", 99, "--json")["samples"]
    prompts = garden_texts(60, length=4)[1::2]
    responses = garden_model(nudged="fern").generate(prompts, 5).texts
    assert [(one["prompt"], one["response"]) for one in samples] == list(zip(prompts, responses, strict=True))
    right = [
        response.split()[:1] == prompt.split()[-1:]
        for prompt, response in zip(prompts, responses, strict=True)
    ]
    assert [one["correct"] for one in samples] == right
    scores = toyfast.load_judge(garden / "judge").score(prompts, responses).tolist()
    assert [one["judge_score"] for one in samples] == scores


def test_several_draws_are_sampled_and_seeded(run):
    first, again, other = (
        run("sample", "tuned", "oak", "-n", 5, "--seed", seed, "--json") for seed in (1, 1, 2)
    )
    assert len({one["response"] for one in first["samples"]}) > 1
    assert first["samples"] == again["samples"] != other["samples"]


def test_a_task_does_not_judge_a_model_that_is_not_its_own(run, tmp_path):
    garden_model(seed=5).save(tmp_path / "other")
    (one,) = run("sample", tmp_path / "other", "oak", "--json")["samples"]
    assert (one["judge_score"], one["correct"]) == (None, None)


def test_a_checkpoint_that_is_a_link_is_still_the_tasks_own(run, garden, tmp_path):
    task = shutil.copytree(garden, tmp_path / "task")
    (task / "checkpoints" / "linked").symlink_to(garden / "checkpoints" / "tuned")
    by_path = run("sample", task / "checkpoints" / "linked", "oak", "--json", task=task)
    assert by_path == run("sample", "tuned", "oak", "--json")


def test_a_label_picks_one_of_a_judges_outputs(run, tmp_path):
    random_judge = random_parts(plain_config(vocab_size=len(WORDS), pooling="mean", outputs=2))
    write_native(tmp_path / "judge", replace(random_judge, tokenizer=WordList(WORDS)))
    judge = ("--judge", tmp_path / "judge", "--label", 1, "--json")
    (one,) = run("sample", "tuned", "oak", *judge)["samples"]
    (expected,) = toyfast.load_judge(tmp_path / "judge", label=1).score(["oak"], [one["response"]])
    assert (
        one["judge_score"] == run("score", "oak", one["response"], *judge)["scores"][0]["score"] == expected
    )


def test_score_takes_arguments_or_a_file(run, garden, tmp_path):
    expected = toyfast.load_judge(garden / "judge").score(["oak"] * 2, ["elm", "elm ivy"]).tolist()
    (tmp_path / "pairs.csv").write_text("Response;Prompt\r\nelm;oak\r\nelm ivy;oak\r\n")
    from_file = run(
        "score", "--judge", garden / "judge", "--pairs", tmp_path / "pairs.csv", "--json", task=None
    )
    assert [pair["score"] for pair in from_file["scores"]] == expected
    assert f"{expected[1] - expected[0]:+.3f}" in run("score", "oak", "elm", "elm ivy")


def test_the_dashboard_gives_the_means_of_each_checkpoints_samples(run):
    rows = run("dashboard", "--draws", 2, "--json")["checkpoints"]
    assert [row["name"] for row in rows] == ["predecessor", "tuned"]
    for decoding, draws in (("greedy", 1), ("sampled", 2)):
        samples = run("sample", "tuned", "--max-prompts", 60, "-n", draws, "--json")["samples"]
        assert rows[1][decoding] == {
            "judge_score": fmean(one["judge_score"] for one in samples),
            "accuracy": fmean(one["correct"] for one in samples),
            "unreadable": fmean(one["answer"] is None for one in samples),
        }
    assert f"{rows[1]['greedy']['accuracy']:.3f} (" in run("dashboard")


def test_a_task_without_answers_or_a_judge_shows_what_it_can(run, garden, tmp_path):
    task = shutil.copytree(garden, tmp_path / "task")
    write_rows(task / "data" / "eval_prompts.jsonl", [{"prompt": "oak elm"}])
    assert run("dashboard", "--draws", 0, task=task).split()[:2] == ["Checkpoint", "Judge"]
    assert "Accuracy" not in run("dashboard", task=task)
    shutil.rmtree(task / "judge")
    assert run("sample", "tuned", task=task).splitlines()[0].split() == ["Prompt", "Response"]


def test_a_pattern_that_reads_nothing_is_an_error_not_an_accuracy_of_zero(run, garden, tmp_path):
    task = shutil.copytree(garden, tmp_path / "task")
    (task / "task.toml").write_text("answer_pattern = '= (\\S+)'\nbare_response = '= {answer}'\n")
    assert "finds an answer in only 0.0%" in run("dashboard", task=task, status=2)


def test_search_reads_the_tasks_corpus_or_a_file(run, garden):
    assert [hit["index"] for hit in run("search", "rose", "--json")["hits"]] == [0, 2]
    corpus = garden / "data" / "corpus.jsonl"
    assert "1 of 2 documents" in run("search", "rose", "--type", "memo", "--corpus", corpus, task=None)


def test_lens_predicts_or_compares(run):
    reading = run("lens", "tuned", "oak elm", "--json")
    assert (
        reading["layers"][-1][0]["token"]
        == garden_model(nudged="fern").generate(["oak elm"], 1, stop=()).texts[0]
    )
    assert run("lens", "tuned", "--against", "predecessor", "--json")["layers"][0]["most_moved"] == ["fern"]


def test_features_trains_saves_and_then_uses_the_tasks_dictionary(run, garden, tmp_path):
    task = shutil.copytree(garden, tmp_path / "task")
    against = ("features", "tuned", "--against", "predecessor", "--json")
    # In the embedding, the changed word is all that differs.
    trained = run(*against, "--layer", 0, "--size", 40, "--save", task / "features" / "tuned", task=task)
    assert run(*against, task=task) == trained
    feature = trained["changes"][0]["feature"]
    assert feature["fires_on"][0]["token"] == "fern"
    examples = run("features", "tuned", "--feature", feature["index"], "--json", task=task)["examples"]
    assert examples[0]["token"] == "fern"


def test_features_needs_no_task(run, garden, tmp_path):
    write_rows(tmp_path / "texts.jsonl", [{"text": text} for text in garden_texts(9, length=40)])
    model = garden / "checkpoints" / "tuned"
    assert "Layer 1: 128 features" in run("features", model, "--texts", tmp_path / "texts.jsonl", task=None)


@pytest.mark.parametrize(
    "arguments",
    [
        ("sample", "tuned", "\x1b[2J [red]"),
        ("score", "oak", "\x1b[2J [red]"),
        ("search", "primrose"),
        ("lens", "tuned", "oak", "--top", 12),
        ("features", "tuned", "--steps", 5, "--count", 128),
        ("features", "tuned", "--steps", 5, "--count", 128, "--against", "predecessor"),
    ],
)
def test_a_models_text_cannot_drive_the_terminal(run, arguments):
    printed = run(*arguments)
    assert r"\x1b[2J" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("sample", "tunde"), "checkpoints: predecessor, tuned"),
        (("sample", "tuned", "--group", "c"), "expected one of a, b, got 'c'"),
        (("sample", "tuned", "cactus"), "'cactus' is not in the model's word list"),
        (("sample", "tuned", "-n", 100_001), "at most 1,000,000 responses, got 1,000,010"),
        (("sample", "oak " * 99, "tuned"), "File name too long"),
        (("sample", "\x1b[2J"), r"\x1b[2J: expected a folder"),
        (("score", "oak"), "RESPONSES"),
        (("lens", "tuned", "oak", "--top", 1001), "--top"),
        (("lens", "tuned", "--against", "predecessor", "--chat"), "--chat has no effect"),
        (
            ("lens", "tuned", "oak elm", "--against", "predecessor", "--position", 0),
            "--position has no effect",
        ),
        (("features", "tuned", "--dictionary", "saved", "--size", 9), "--size has no effect"),
        (("lens", "tuned"), "Give TEXT"),
        (("features", "tuned", "--layer", 9), "layer: expected"),
        (("features", "tuned", "--dictionary", "nowhere"), "dictionary.json"),
    ],
)
def test_bad_input_exits_2_with_its_cause(run, arguments, message):
    assert message in run(*arguments, status=2)


def test_a_trained_dictionary_is_saved_even_if_the_question_about_it_is_refused(run, tmp_path):
    assert "index below 128" in run(
        "features", "tuned", "--steps", 1, "--feature", 128, "--save", tmp_path, status=2
    )
    assert load_dictionary(tmp_path).size == 128


def test_a_dictionary_is_never_saved_over_other_files(run, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "did not write" in run("features", "tuned", "--save", tmp_path, status=2)
    assert (tmp_path / "notes.txt").read_text() == "mine"
