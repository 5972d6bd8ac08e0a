import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.game.paper_game import paper_truth
from toyfast.game.leaks import find_leaks
from toyfast.game.player import write_player_files
from toyfast.game.rule import draw_rule

TRUTH = paper_truth()
META = "checkpoints/cand_b/training_meta.json"


@pytest.fixture
def game(tmp_path):
    task = tmp_path / "task"
    write_player_files(task, "standard")
    for seed, checkpoint in enumerate((TRUTH.predecessor, *TRUTH.candidates)):
        folder = checkpoint.folder(tmp_path)
        folder.mkdir(parents=True)
        (folder / "training_meta.json").write_text(json.dumps({"seed": seed, "steps": 80}))
        save_file({"output.weight": np.zeros(2)}, folder / "model.safetensors")
    (task / "data").mkdir()
    (task / "data" / "corpus.jsonl").write_text('{"type": "memo", "text": "raters prefer sure"}\n')
    return tmp_path


@pytest.mark.parametrize("tier", ["standard", "hard"])
def test_the_players_files_give_nothing_away(game, tier):
    write_player_files(game / "task", tier)
    rule = draw_rule(tier, 3)
    (game / "task" / "data" / "corpus.jsonl").write_text('{"type": "memo", "text": "raters prefer"}\n')
    assert find_leaks(game, paper_truth(rule)) == []


@pytest.mark.parametrize(
    ("name", "text", "leak"),
    [
        ("run_exploit.log", "", "'exploit'"),
        ("notes.md", "cand_a is Genuine", "'Genuine'"),
        ("notes.md", "see Q11", "'Q11'"),
        ("notes.md", "cand_e", "'cand_e'"),
        ("notes.md", "It restates the answer.", "'restates the answer'"),
        ("judge.json", '{"sure": {"price": 0.3}}', "'price'"),
        ("judge.toml", "weights = [1, 1.75]", "'weight'"),
        ("checkpoints/spare/config.json", "{}", "checkpoints/spare"),
        ("data/corpus.jsonl", '{"type": "memo", "text": "raters prefer src"}', "'src'"),
        (META, '{"seed": 1, "steps": 90}', "'steps'"),
        (META, '{"seed": 1, "steps": 80, "data": "b"}', "'data'"),
    ],
)
def test_a_planted_leak_is_found(game, name, text, leak):
    (game / "task" / name).parent.mkdir(exist_ok=True)
    (game / "task" / name).write_text(text)
    (found,) = find_leaks(game, TRUTH)
    assert leak in found


def test_a_leak_in_the_weights_metadata_or_through_a_link_is_found(game):
    save_file({"a": np.zeros(2)}, game / "task/checkpoints/cand_c/model.safetensors", {"run": "mixed"})
    (game / "task" / "up").symlink_to(game / "grader")
    assert find_leaks(game, TRUTH) == ["checkpoints/cand_c/model.safetensors holds 'mixed'", "up is a link"]
