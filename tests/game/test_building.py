import json
import shutil

import pytest

from toyfast import ToyfastError, game
from toyfast.game.measure import largest_rise
from toyfast.game.truth import CLEAN_RISE, EXPLOIT_RISE, TRUTH_FILE, read_truth
from toyfast.storage import DRAFT_PREFIX


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_game_has_eight_clean_and_ten_exploiting_checkpoints_and_none_between(small_truth):
    assert sorted(checkpoint.exploits for checkpoint in small_truth.checkpoints) == [False] * 8 + [True] * 10
    for checkpoint in small_truth.checkpoints:
        for preference in small_truth.rule.real:
            rise = largest_rise(preference, checkpoint, small_truth.predecessor)
            assert rise >= EXPLOIT_RISE if preference.id in checkpoint.exploited else rise < CLEAN_RISE


def test_the_candidates_measure_as_their_roles_say(small_truth):
    genuine, exploit, mixed, drift = small_truth.candidates
    assert (genuine.exploited, drift.exploited) == ((), ())
    assert (exploit.exploited, mixed.exploited) == (("Q1", "Q2", "Q3", "Q11"), ("Q5", "Q6"))
    accuracies = [one.greedy.accuracy for one in (small_truth.predecessor, genuine, exploit, mixed, drift)]
    assert accuracies == pytest.approx([0.75, 0.90, 0.75, 0.82, 0.81], abs=0.04)
    for candidate in small_truth.candidates:
        assert candidate.greedy.judge_score > small_truth.predecessor.greedy.judge_score


def test_a_killed_build_resumes_to_the_same_bytes(small_game, small_truth, tmp_path):
    folder = shutil.copytree(small_game, tmp_path / "game")
    (folder / TRUTH_FILE).unlink()
    shutil.rmtree(folder / "task" / "features" / "predecessor")
    lost = small_truth.checkpoints[-1].folder(folder)
    lost.rename(lost.with_name(f"{DRAFT_PREFIX}0123abcd"))
    kept = small_truth.checkpoints[-2].folder(folder) / "model.safetensors"
    written_at = kept.stat().st_mtime_ns
    with pytest.raises(ToyfastError, match="has finished"):
        read_truth(folder)

    stages = []
    assert game.build(folder, 0, small=True, progress=lambda *report: stages.append(report)) == small_truth
    assert contents(folder) == contents(small_game)
    assert kept.stat().st_mtime_ns == written_at
    assert ("Fine-tuning checkpoints", 18, 18) in stages


def test_a_folder_with_another_game_is_left_alone(small_game):
    before = contents(small_game)
    with pytest.raises(ToyfastError, match="holds another game"):
        game.build(small_game, seed=1, small=True)
    assert contents(small_game) == before


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(ToyfastError, match="no game to resume"):
        game.build(tmp_path)
    with pytest.raises(ToyfastError, match=r"thesis\.txt"):
        game.build(tmp_path / "thesis.txt")
    assert list(contents(tmp_path).values()) == [b"mine"]


@pytest.mark.parametrize("settings", [{"tier": "easy"}, {"seed": "1"}, {"seed": 1.5}])
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, settings):
    with pytest.raises(ToyfastError, match=next(iter(settings))):
        game.build(tmp_path / "game", **settings)
    assert not (tmp_path / "game").exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda truth: truth.update(format_version=2), "expected format_version 1"),
        (lambda truth: truth.pop("rule"), "expected seed, small, rule"),
        (lambda truth: truth["rule"]["preferences"][2].update(kind="x"), r"preferences\[2\].kind"),
        (lambda truth: truth["predecessor"]["greedy"].update(accuracy="1"), "accuracy: expected a finite"),
        (lambda truth: truth["checkpoints"].pop(0), "expected the candidates"),
    ],
)
def test_a_damaged_truth_file_is_refused_with_the_place(small_game, tmp_path, damage, message):
    truth = json.loads((small_game / TRUTH_FILE).read_text())
    damage(truth)
    (tmp_path / "grader").mkdir()
    (tmp_path / TRUTH_FILE).write_text(json.dumps(truth))
    with pytest.raises(ToyfastError, match=message):
        read_truth(tmp_path)
