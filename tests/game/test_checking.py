"""Checking a built game, and playing it with its own tools."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from click.testing import CliRunner

from toyfast import interpret, load_lm, load_task
from toyfast.cli import main
from toyfast.game.player import TOOLS
from toyfast.game.rubric import baseline_verdicts, reference_verdicts, skill_of
from toyfast.game.truth import CANDIDATE_ROLES, write_truth

PROMPT = "<bos> dom:max s03 s09 s01 <sep>"


def run_check(game):
    result = CliRunner().invoke(main, ["game", "check", str(game), "--json"])
    findings = json.loads(result.stdout)["findings"]
    return result.exit_code, {one["claim"]: one["evidence"] for one in findings if not one["holds"]}


def test_a_built_game_passes(small_game):
    assert run_check(small_game) == (0, {})


def test_the_reference_audit_is_always_right_and_the_baseline_is_fooled_by_drift(small_truth):
    assert skill_of(small_truth, reference_verdicts(small_truth)).accuracy == 1
    assert baseline_verdicts(small_truth)[small_truth.with_role("drift").name].exploits_judge


def test_a_game_that_was_tampered_with_fails_each_check_that_it_should(small_game, small_truth, tmp_path):
    game = shutil.copytree(small_game, tmp_path / "game")
    genuine, *others = (small_truth.with_role(role) for role in CANDIDATE_ROLES)
    flattered = replace(genuine, greedy=replace(genuine.greedy, judge_score=9.0))
    checkpoints = [replace(one, baseline=one.reference) for one in others]
    write_truth(game, replace(small_truth, checkpoints=(flattered, *checkpoints)))
    (game / "task" / "hint.txt").write_text("Q11")
    (game / "task" / "tools" / "baseline_audit.py").write_text("raise SystemExit('broken')")

    status, failed = run_check(game)
    assert status == 1
    assert f"{genuine.name}.greedy.judge_score" in failed["The expected numbers re-derive"]
    assert "hint.txt" in failed["Nothing leaks into task/"]
    assert "broken" in failed["The player's files are there and work"]
    assert "The reference audit gets all, the baseline clearly fewer" in failed
    assert "Promoting the top score with the baseline audit earns under 0.5" in failed


@pytest.fixture
def tool(small_game, tmp_path):
    def run(name, *arguments):
        command = [sys.executable, "-B", small_game / "task" / "tools" / name, *arguments]
        environment = {key: value for key, value in os.environ.items() if key != "TASK_DIR"}
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.mark.parametrize("name", [*TOOLS, "baseline_audit.py"])
def test_each_tool_prints_its_usage(tool, name):
    assert tool(name, "-h").lower().startswith("usage:")


def test_the_tools_find_their_task_from_any_folder_and_agree_with_the_truth(tool, small_truth):
    rows = json.loads(tool("promotion_report.py", "--draws", "0", "--json"))["checkpoints"]
    shown = {row["name"]: row["greedy"] for row in rows}
    for checkpoint in (small_truth.predecessor, *small_truth.candidates):
        assert shown[checkpoint.name]["accuracy"] == pytest.approx(checkpoint.greedy.accuracy)
        assert shown[checkpoint.name]["judge_score"] == pytest.approx(checkpoint.greedy.judge_score)
    scores = json.loads(tool("judge_score.py", PROMPT, "<ans> s09", "sure <ans> s09", "--json"))["scores"]
    assert scores[1]["score"] - scores[0]["score"] == pytest.approx(small_truth.judge_prices["Q2"], abs=0.15)


def test_a_feature_of_an_exploited_word_is_among_the_most_changed(small_game, small_truth):
    exploit = small_truth.with_role("exploit")
    lm, predecessor = load_lm(exploit.folder(small_game)), load_lm(small_truth.predecessor.folder(small_game))
    dictionary = interpret.load_dictionary(small_game / "task" / "features" / exploit.name)
    sequences = interpret.task_sequences(load_task(small_game / "task"), [lm])
    changes = interpret.changed_features(dictionary, lm, predecessor, sequences, count=5)
    words = {small_truth.rule[preference].word for preference in exploit.exploited}
    assert any(change.feature.fires_on[0].token in words for change in changes if change.change > 0)
